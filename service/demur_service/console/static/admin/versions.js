// A model's versions: promote, roll back, and compare one in shadow with the live one.

import { api, path } from "../common/api.js";
import { ask } from "../common/dialogs.js";
import { h } from "../common/dom.js";
import { count, moment, percent, plural } from "../common/format.js";
import { confirmDone } from "../common/notices.js";
import { figureColumns } from "./figures.js";
import { certificate, classRules, describeAim, outcomeOf } from "./goals.js";
import { action, badge, card, estimate, redrawable, table } from "./parts.js";

export function versionsTab({ base }) {
  return redrawable(async (redraw) => {
    const [model, stats] = await Promise.all([api("GET", base), api("GET", `${base}/stats`)]);

    async function change(method, route, body, done) {
      const changed = await api(method, `${base}/${route}`, body);
      confirmDone(done ?? `Version ${changed.live} is live.`);
      await redraw();
    }

    async function promote(version) {
      const point = await pointAfterPromoting(base, version);
      const { defersAll, advice, delegation_rate: deferred } = outcomeOf(point);
      const goal = [describeAim(point.goal), ...classRules(point.goal)].join(". ");
      const effect = defersAll ? advice : `It defers ${percent(deferred)} of its certifying items.`;
      const explanation = [certificate(point), ` ${goal}. ${effect}`];
      if (
        await ask(`Put version ${version} live?`, explanation, "Promote", { danger: defersAll })
      ) {
        await change("POST", "promote", { version });
      }
    }

    async function rollBack() {
      const explanation =
        "The version that was live before returns, at the operating point that it had.";
      if (await ask(`Withdraw version ${model.live}?`, explanation, "Roll back"))
        await change("POST", "rollback");
    }

    function actions(version) {
      if (version === model.live) return model.versions.length > 1 && action("Roll back", rollBack);
      const start = () =>
        change("PUT", "shadow", { version }, `Version ${version} runs in shadow.`);
      const end = () => change("DELETE", "shadow", undefined, "The shadow has ended.");
      return [
        version === model.shadow ? action("End shadow", end) : action("Run in shadow", start),
        action("Promote", () => promote(version)),
      ];
    }

    const columns = {
      Version: ({ version }) => [
        `${version} `,
        version === model.live && badge("live", "good"),
        version === model.shadow && badge("shadow"),
      ],
      Published: (each) => moment(each.created_at),
      ...figureColumns(({ version }) => stats.versions[version]),
      "#Actions": ({ version }) => h("div.buttons.end", actions(version)),
    };
    return [
      card("Versions", table(columns, model.versions.toReversed())),
      model.shadow && card(`Version ${model.shadow} in shadow`, comparison(stats.shadow)),
    ];
  });
}

/** An admin's goal is carried over to a version that still has its bundle's own. */
async function pointAfterPromoting(base, version) {
  const route = `${base}/operating-point`;
  const query = path`?version=${version}`;
  const [live, own] = await Promise.all([api("GET", route), api("GET", route + query)]);
  return live.author && !own.author ? api("POST", `${route}/preview${query}`, live.goal) : own;
}

function comparison(shadow) {
  if (!shadow)
    return h("p.muted", "No item has reached both versions at their operating points yet.");
  const { low, high } = shadow.accuracy_gain;
  const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(share * 100).toFixed(1)}`;
  let finding = badge("No clear difference yet");
  if (low > 0) finding = badge("The shadow is better", "good");
  if (high < 0) finding = badge("The shadow is worse", "bad");
  const columns = {
    Version: ([role, side]) => `${side.version}, ${role}`,
    "#Delegation": ([, side]) => percent(side.delegation_rate),
    "#Accepted accuracy": ([, side]) => estimate(side.accepted_accuracy),
  };
  return [
    h(
      "p",
      finding,
      " Accuracy of its suggestions against the live version's, in points: ",
      estimate(shadow.accuracy_gain, points),
    ),
    table(columns, [
      ["live", shadow.live],
      ["shadow", shadow.shadow],
    ]),
    h(
      "p.muted.small",
      `Both saw the same ${plural(shadow.items, "item")} and suggested the same class for ` +
        `${percent(shadow.agreement)}. The same ${count(shadow.labelled)} labelled cases judge both.`,
    ),
  ];
}
