// Reviewer hours for a delegation rate, from measured traffic and speed that the user may overrule.

import { h, setText } from "../common/dom.js";
import { plural } from "../common/format.js";

const ASSUMED = { items: 1000, seconds: 30 };
// Faster verdicts come from a program, and say nothing about people's hours.
const LEAST_HUMAN_SECONDS = 0.3;

export function workload(onChange) {
  const typed = new Set();
  const measured = new Map();
  const number = (name) => {
    const oninput = () => {
      typed.add(input);
      explain();
      onChange();
    };
    const input = h("input", { type: "number", min: 0, step: "any", "aria-label": name, oninput });
    return input;
  };
  const [items, seconds] = [number("Items a day"), number("Seconds a verdict")];
  const basis = h("p");
  let readings = 1;

  function update({ windows, review }, settings) {
    const speed = review.seconds_per_verdict;
    measured.set(items, windows.day.decisions);
    measured.set(seconds, speed >= LEAST_HUMAN_SECONDS && Number(speed.toPrecision(2)));
    const follow = (input, assumed) => {
      if (typed.has(input) || input === document.activeElement) return;
      input.value = measured.get(input) || assumed;
    };
    follow(items, ASSUMED.items);
    follow(seconds, ASSUMED.seconds);
    readings = settings.readings;
    explain();
  }

  function explain() {
    const source = (input) => {
      if (typed.has(input)) return "yours";
      return measured.get(input) ? "measured" : "assumed";
    };
    const sources = `Traffic is ${source(items)}, speed is ${source(seconds)}.`;
    setText(basis, `${sources} ${plural(readings, "reading")} a deferral; audits come on top.`);
  }

  return {
    element: h(
      "div.workload.muted.small",
      h("p", items, " items a day, ", seconds, " s a verdict"),
      basis,
    ),
    update,
    hours(delegationRate) {
      const hours = (items.value * delegationRate * readings * seconds.value) / 3600;
      return hours > 0 && hours < 0.05 ? "<0.1" : hours.toFixed(1);
    },
  };
}
