// What each key does on the review page.

import { closers, openDialog } from "../common/dialogs.js";
import { h } from "../common/dom.js";
import { togglePixels, ZOOM_STEP } from "../items/tools.js";

const PAN_STEP = 80;

/** Only keys that `repeat` act while held down. None of them answers a case. */
function commands({ desk, answers }) {
  const view = () => desk.current?.view;
  const pan = (x, y) => ({ repeat: true, run: () => view()?.pan(x * PAN_STEP, y * PAN_STEP) });
  const zoom = (factor) => ({ repeat: true, run: () => view()?.zoom(factor) });
  return new Map([
    ["z", { run: () => desk.undo() }],
    ["s", { run: () => answers.skip() }],
    ["c", { run: () => answers.askWhyNot() }],
    ["n", { run: () => answers.focusNote() }],
    ["f", { run: () => view()?.fit() }],
    ["x", { run: togglePixels }],
    ["?", { run: showKeys }],
    ["+", zoom(ZOOM_STEP)],
    ["=", zoom(ZOOM_STEP)],
    ["-", zoom(1 / ZOOM_STEP)],
    ["arrowleft", pan(1, 0)],
    ["arrowright", pan(-1, 0)],
    ["arrowup", pan(0, 1)],
    ["arrowdown", pan(0, -1)],
    ["pageup", { ...pan(0, 5), whileTyping: true }],
    ["pagedown", { ...pan(0, -5), whileTyping: true }],
  ]);
}

export function listenToKeys({ desk, answers }, signal) {
  const known = commands({ desk, answers });

  function onKey(event) {
    if (event.isComposing || document.querySelector("dialog[open]")) return;
    // A held Enter would click the focused button once for each new case.
    if (event.key === "Enter" && event.repeat) event.preventDefault();
    if (event.defaultPrevented || event.target.matches("textarea")) return;
    const key = nameOf(event);
    const { picker } = answers;
    const command = known.get(key);
    const run = (action, repeats) => {
      event.preventDefault();
      if (repeats || !event.repeat) action();
    };

    if (event.ctrlKey || event.metaKey) {
      if (key === "z" && !event.target.value) run(command.run);
    } else if (desk.paused) {
      // A case may be lost in the middle of a note, whose next letters must not answer another.
      if (desk.paused === "away" && key.length === 1 && key !== " ") run(() => desk.resume());
    } else if (picker?.input && !event.altKey && event.key.length === 1) {
      if (key === "?" && !picker.input.value) run(showKeys);
      else if (key !== " ") picker.input.focus();
    } else if (!event.altKey && picker?.classOn?.(key) !== undefined) {
      run(() => answers.choose(picker.classOn(key)));
    } else if (command && (event.altKey || command.whileTyping || !event.target.matches("input"))) {
      run(command.run, command.repeat);
    }
  }

  addEventListener("keydown", onKey, { signal });
}

/** The digit row counts as digits on any layout, and a letter that Alt has changed as itself. */
function nameOf({ key = "", code, shiftKey, altKey }) {
  if (!shiftKey && /^Digit\d$/.test(code)) return code.at(-1);
  if (/^Key[A-Z]$/.test(code) && !/^[ -~]$/.test(key)) return code.at(-1).toLowerCase();
  return (altKey && { Equal: "+", Minus: "-" }[code]) || key.toLowerCase();
}

export function showKeys() {
  const line = (keys, meaning) => [
    h(
      "dt",
      keys.map((key) => h("kbd", key)),
    ),
    h("dd", meaning),
  ];
  openDialog(
    "Keys",
    h(
      "dl.keys",
      line(["1", "2", "…"], "Give the verdict on that button"),
      line(["Z"], "Undo, until the verdict is sent"),
      line(["S"], "Skip: leave the case to others"),
      line(["C"], "Cannot tell, with a note"),
      line(["N"], "Add a note to the verdict"),
      line(["+", "−", "F"], "Zoom in, zoom out, fit"),
      line(["←", "↑", "↓", "→"], "Pan or scroll"),
      line(["X"], "Sharp or smooth pixels"),
    ),
    h(
      "p.muted",
      "With many classes, typing searches and Enter gives the verdict. Hold Alt for the keys above.",
    ),
    closers(h("button", { autofocus: true }, "Close")),
  );
}
