// The panel in which a reviewer answers: the classes, a note, "cannot tell" and skip.

import { fill, h } from "../common/dom.js";
import { classKeys, MOST_KEYED_CLASSES } from "./class-keys.js";
import { classSearch } from "./class-search.js";

// Nobody reads a case this fast: an answer that comes sooner is a bounce or a double tap.
const LEAST_LOOK_MS = 200;
const hasKeyboard = matchMedia("(any-pointer: fine)");

export class Answers {
  picker = null;
  #desk;
  #shown = null;
  #shownView;
  #shownAt = 0;
  #classes = "";
  /** By case id, so that a note comes back after an undo or a pause. */
  #notes = new Map();
  #slot = h("div.picker");
  #note = h("textarea", {
    rows: 1,
    maxlength: 2000,
    dir: "auto",
    "aria-label": "Note for the caller",
    oninput: () => this.#notes.set(this.#shown.claim.id, this.#note.value),
    onkeydown: (event) => this.#keyInNote(event),
  });
  #cannotTell = h("button", { onclick: () => this.askWhyNot() });
  #skip = h("button", { onclick: () => this.skip() });
  #askingWhy = false;

  constructor(desk) {
    this.#desk = desk;
    this.element = h(
      "fieldset.answers",
      { "aria-label": "Your verdict", disabled: true },
      this.#slot,
      this.#note,
      h("div.buttons.even", this.#cannotTell, this.#skip),
    );
    this.#setAsking(false);
  }

  /** `held` is the case on screen, or null. */
  show(held) {
    if (held !== this.#shown || held?.view !== this.#shownView) this.#shownAt = performance.now();
    this.#shownView = held?.view;
    if (held === this.#shown) return;
    this.#shown = held;
    this.element.disabled = !held;
    this.#note.value = this.#notes.get(held?.claim.id) ?? "";
    if (held) this.#offer(held.claim.classes);
    this.picker?.clear?.();
    this.#setAsking(false);
    this.#leaveNote();
  }

  choose(label) {
    if (this.#shown?.view) this.#giveVerdict(label);
  }

  skip() {
    if (this.#hasLooked()) this.#desk.answer("skip");
  }

  /** The first call asks for a note, and the second gives "cannot tell". */
  askWhyNot() {
    if (!this.#hasLooked()) return;
    if (this.#askingWhy) return this.#giveVerdict(null);
    this.#setAsking(true);
    this.focusNote();
  }

  focusNote() {
    this.#note.focus();
  }

  #giveVerdict(label) {
    if (!this.#hasLooked()) return;
    this.#desk.answer("verdict", { label, note: this.#note.value.trim().toWellFormed() || null });
  }

  #hasLooked() {
    return this.#shown && performance.now() - this.#shownAt >= LEAST_LOOK_MS;
  }

  // Open cases keep the classes of the version that made them, so these can change between cases.
  #offer(classes) {
    if (JSON.stringify(classes) === this.#classes) return;
    this.#classes = JSON.stringify(classes);
    const build = classes.length > MOST_KEYED_CLASSES ? classSearch : classKeys;
    this.picker = build(classes, (label) => this.choose(label));
    fill(this.#slot, this.picker.element);
  }

  #setAsking(asking) {
    const key = (name) => h("kbd", { "aria-hidden": "true" }, name);
    const alt = this.picker?.input ? "Alt " : "";
    this.#askingWhy = asking;
    this.#note.placeholder = asking
      ? "Why not? The caller sees this note."
      : `Note for the caller (${alt}N)`;
    this.#cannotTell.classList.toggle("primary", asking);
    fill(this.#cannotTell, key(asking ? "Enter" : `${alt}C`), "Cannot tell");
    fill(this.#skip, key(`${alt}S`), "Skip");
  }

  #keyInNote(event) {
    // The rest of a held C or N is no note.
    if (event.repeat && !this.#note.value) event.preventDefault();
    const enter = event.key === "Enter" && !event.shiftKey;
    if (event.isComposing || !(enter || event.key === "Escape")) return;
    event.preventDefault();
    if (enter && this.#askingWhy) return event.repeat || this.#giveVerdict(null);
    this.#setAsking(false);
    this.#leaveNote();
  }

  // On a tablet, the search box would bring up a keyboard that covers the item.
  #leaveNote() {
    this.#note.blur();
    if (hasKeyboard.matches) this.picker?.input?.focus();
  }
}
