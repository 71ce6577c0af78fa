// Previews another goal, applies it, or rolls the last one back.

import { api } from "../common/api.js";
import { ask } from "../common/dialogs.js";
import { fill, h, refill } from "../common/dom.js";
import { count, moment, percent, UNKNOWN } from "../common/format.js";
import { confirmDone } from "../common/notices.js";
import {
  aimOf,
  AIMS,
  certificate,
  classRules,
  describeAim,
  outcomeOf,
  tidy,
  withAim,
} from "./goals.js";
import { action, select, table } from "./parts.js";
import { workload } from "./workload.js";

export function goalEditor(base, { onPreview, refresh }) {
  const route = `${base}/operating-point`;
  let inForce = null;
  /** The last preview: { point } or { problem }. Null while the goal is the one in force. */
  let preview = null;
  let previewing = false;

  const aim = select(
    Object.entries(AIMS).map(([key, { name }]) => [key, name]),
    {
      "aria-label": "Aim",
      onchange: () => choose(aim.value, inForce.goal[aim.value] ?? AIMS[aim.value].usual),
    },
  );
  const follow = (from, to) => {
    to.value = from.value;
    fetchPreview();
  };
  const slider = h("input", {
    type: "range",
    "aria-label": "Goal",
    oninput: () => follow(slider, box),
  });
  const box = h("input", {
    type: "number",
    step: "any",
    "aria-label": "Exact goal",
    oninput: () => follow(box, slider),
  });
  const [unit, standing, comparison] = [h("span.muted"), h("div.standing"), h("div")];
  const verdict = h("div.small", { role: "status" });
  const hours = workload(drawPreview);
  const applyButton = action("Apply", apply, { class: "primary" });
  const rollBackButton = action("Roll back", rollBack);

  const chosenGoal = () =>
    withAim(inForce.goal, aim.value, tidy(box.valueAsNumber / AIMS[aim.value].scale));

  function choose(key, value) {
    const { min, max, step, scale } = AIMS[key];
    const shown = tidy(value * scale);
    Object.assign(slider, {
      min: Math.min(min, Math.floor(shown)),
      max: Math.max(max, shown),
      step,
    });
    aim.value = key;
    slider.value = box.value = shown;
    unit.textContent = AIMS[key].unit;
    fetchPreview();
  }

  /** One request at a time, ending on the goal where the slider stopped. */
  async function fetchPreview() {
    if (previewing) return;
    previewing = true;
    applyButton.disabled = true;
    const wanted = () => inForce.id + JSON.stringify(chosenGoal());
    for (let asked = null; asked !== wanted();) {
      asked = wanted();
      preview = await previewOf(chosenGoal());
      drawPreview();
      drawVerdict();
    }
    previewing = false;
    applyButton.disabled = !preview?.point;
  }

  async function previewOf(goal) {
    if (goal[aim.value] === inForce.goal[aim.value]) return null;
    if (Number.isNaN(goal[aim.value])) return { problem: "Give the goal as a number." };
    return api("POST", `${route}/preview`, goal).then(
      (point) => ({ point }),
      (error) => ({ problem: error.message }),
    );
  }

  function drawPreview() {
    const [now, next] = [outcomeOf(inForce), preview?.point && outcomeOf(preview.point)];
    const rows = [
      ["Accepted accuracy", (outcome) => percent(outcome.accepted_accuracy)],
      ["Delegation rate", (outcome) => percent(outcome.delegation_rate)],
      ["Reviewer hours a day", (outcome) => hours.hours(outcome.delegation_rate)],
    ];
    const columns = {
      [`On ${count(now.items)} certifying items`]: ([name]) => name,
      "#In force": ([, write]) => write(now),
      "#Preview": ([, write]) => (next ? h("strong", write(next)) : UNKNOWN),
    };
    refill(comparison, table(columns, rows));
    onPreview(next && !next.defersAll ? next : null);
  }

  function drawVerdict() {
    if (!preview) return fill(verdict, h("p.muted", "Move the slider to preview another goal."));
    if (preview.problem) return fill(verdict, h("p.problem", preview.problem));
    const { goal, certified } = preview.point;
    const { defersAll, advice } = outcomeOf(preview.point);
    const promise = certified
      ? `It holds at ${tidy(goal.confidence * 100)}% confidence.`
      : "This aim promises nothing.";
    return fill(verdict, h("p", certificate(preview.point), " ", defersAll ? advice : promise));
  }

  async function apply() {
    const { point } = preview;
    const { defersAll, advice } = outcomeOf(point);
    const seen = inForce.id;
    if (
      defersAll &&
      !(await ask("Send every item to a reviewer?", advice, "Defer everything", { danger: true }))
    )
      return;
    await assertStillInForce(seen);
    await announce("Applied", await api("PUT", route, point.goal));
  }

  async function rollBack() {
    const seen = inForce.id;
    const what = "This version's previous operating point returns, with its own class rules.";
    if (!(await ask("Roll back the operating point?", what, "Roll back"))) return;
    await assertStillInForce(seen);
    await announce("Rolled back", await api("POST", `${route}/rollback`));
  }

  // Otherwise a class rule that a colleague has just added would be overwritten unseen.
  async function assertStillInForce(id) {
    await refresh();
    if (inForce.id !== id)
      throw new Error("Somebody changed the operating point just now. Look, and try again.");
  }

  async function announce(what, point) {
    confirmDone(
      `${what}. ${describeAim(point.goal)}: ${certificate(point).textContent.toLowerCase()}.`,
    );
    await refresh();
  }

  function update({ stats, point, settings }) {
    hours.update(stats, settings);
    if (point.id === inForce?.id) return drawPreview();
    inForce = point;
    rollBackButton.disabled = !point.author;
    const origin = point.author
      ? `Set by ${point.author}, ${moment(point.created_at)}`
      : "It came with the bundle";
    fill(
      standing,
      h("div.title", h("h2", `Operating point ${point.id}`), certificate(point)),
      [describeAim(point.goal), ...classRules(point.goal)].map((line) => h("p", line)),
      h("p.muted.small", `Version ${point.version}. ${origin}.`),
    );
    return choose(aimOf(point.goal), point.goal[aimOf(point.goal)]);
  }

  const element = h(
    "section.card.goal",
    standing,
    h("div.aim", aim, box, unit),
    slider,
    comparison,
    hours.element,
    verdict,
    h("div.buttons", applyButton, rollBackButton),
  );
  return { element, update };
}
