// The zoom buttons of an item. They go beside it, inside the same ".viewer", and cover none of it.

import { h } from "../common/dom.js";

export const ZOOM_STEP = 1.4;

export function togglePixels() {
  document.documentElement.classList.toggle("sharp-pixels");
}

/** `view()` gives the view on screen, if any. */
export function itemTools(view) {
  const tool = (selector, text, name, onclick) =>
    h(selector, { type: "button", "aria-label": name, title: name, onclick }, text);
  return h(
    "div.item-tools",
    tool("button", "−", "Zoom out", () => view()?.zoom(1 / ZOOM_STEP)),
    tool("button", "+", "Zoom in", () => view()?.zoom(ZOOM_STEP)),
    tool("button", "Fit", "Fit to the frame", () => view()?.fit()),
    tool("button.for-pictures", "Pixels", "Sharp or smooth pixels", togglePixels),
  );
}
