// Messages under the top bar. They outlast a change of page.

import { h } from "./dom.js";

/** Shows a problem until it is dismissed, or removed through the element that is returned. */
export function warn(text, onDismiss) {
  const dismiss = () => {
    notice.remove();
    onDismiss?.();
  };
  const notice = h("div.notice.bad", h("p", text), h("button", { onclick: dismiss }, "Dismiss"));
  document.getElementById("notices").append(notice);
  return notice;
}

export function confirmDone(text) {
  const notice = h("div.notice.toast", h("p", text));
  document.querySelector(".toast")?.remove();
  document.getElementById("notices").append(notice);
  setTimeout(() => notice.remove(), 5000);
}

export function clearNotices() {
  document.getElementById("notices").replaceChildren();
}
