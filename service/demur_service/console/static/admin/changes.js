import { api } from "../common/api.js";
import { h } from "../common/dom.js";
import { moment } from "../common/format.js";
import { card, table } from "./parts.js";

export async function changesTab({ base }) {
  const columns = {
    When: (change) => moment(change.at),
    Who: (change) => (change.author ? h("bdi", change.author) : h("span.muted", "the service")),
    What: (change) => h("p", change.what),
  };
  return card(
    "Newest first",
    table(columns, await api("GET", `${base}/changes`), "Nothing has changed."),
  );
}
