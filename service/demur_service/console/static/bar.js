// The bar at the top of every page.

import { fill, h } from "./common/dom.js";
import { themeButton } from "./common/theme.js";

const SECTIONS = { review: "Review", models: "Models", tokens: "Tokens", webhooks: "Webhooks" };

export function drawBar(user, current, signOut) {
  const offered = { admin: Object.keys(SECTIONS), reviewer: ["review"] }[user?.role] ?? [];
  const link = (section) =>
    h(
      "a",
      { href: `#/${section}`, "aria-current": section === current && "page" },
      SECTIONS[section],
    );
  fill(
    document.getElementById("bar"),
    h("span.brand", h("img", { src: "icon.svg", alt: "" }), h("span", "Demur")),
    h("nav", { "aria-label": "Sections" }, offered.map(link)),
    user && h("bdi.who", user.name),
    themeButton(),
    user && h("button.plain", { onclick: signOut }, "Sign out"),
  );
}
