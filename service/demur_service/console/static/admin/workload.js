// Reviewer hours for a delegation rate, from measured traffic and speed that the user may overrule.

import { h, setText } from "../common/dom.js";
import { plural } from "../common/format.js";

const ASSUMED = { items: 1000, seconds: 30 };
// Faster verdicts come from a program, and say nothing about people's hours.
const LEAST_HUMAN_SECONDS = 0.3;

export function workload(onChange) {
  const typed = new Set();
  const number = (name) => {
    const oninput = () => {
      typed.add(input);
      onChange();
    };
    const input = h("input", { type: "number", min: 0, step: "any", "aria-label": name, oninput });
    return input;
  };
  const [items, seconds] = [number("Items a day"), number("Seconds a verdict")];
  const basis = h("p");
  let readings = 1;

  function update({ windows, review }, settings) {
    const measuredSeconds = review.seconds_per_verdict >= LEAST_HUMAN_SECONDS && Number(review.seconds_per_verdict.toPrecision(2));
    const follow = (input, value) => {
      if (!typed.has(input) && input !== document.activeElement) input.value = value;
    };
    follow(items, windows.day.decisions || ASSUMED.items);
    follow(seconds, measuredSeconds || ASSUMED.seconds);
    readings = settings.readings;
    const source = (input, measured) => (typed.has(input) ? "yours" : measured || "assumed");
    setText(
      basis,
      `Traffic: ${source(items, windows.day.decisions && "the last day's")}. ` +
        `Speed: ${source(seconds, measuredSeconds && "measured")}. ` +
        `${plural(readings, "reading")} a deferral. Audits come on top.`,
    );
  }

  return {
    element: h("div.workload.muted.small", h("p", items, " items a day, ", seconds, " s a verdict"), basis),
    update,
    hours(delegationRate) {
      const hours = (items.value * delegationRate * readings * seconds.value) / 3600;
      return hours > 0 && hours < 0.05 ? "<0.1" : hours.toFixed(1);
    },
  };
}
