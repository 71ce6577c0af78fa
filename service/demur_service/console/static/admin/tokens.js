import { api, path } from "../common/api.js";
import { ask } from "../common/dialogs.js";
import { h } from "../common/dom.js";
import { moment } from "../common/format.js";
import { signIn } from "../sign-in.js";
import {
  action,
  badge,
  card,
  field,
  guarded,
  redrawable,
  select,
  showSecrets,
  table,
} from "./parts.js";

const ROLES = [
  ["reviewer", "Reviewer: answers cases"],
  ["caller", "Caller: sends items"],
  ["admin", "Admin: does everything"],
];

export async function tokensPage({ user }) {
  document.title = "Tokens · Demur";
  return h("div.page", h("h1", "Tokens"), await redrawable((redraw) => draw(user, redraw)));
}

async function draw(user, redraw) {
  const name = h("input", { required: true, maxlength: 100, autocomplete: "off" });
  const role = select(ROLES);

  async function create() {
    reveal(await api("POST", "/tokens", { name: name.value, role: role.value }));
    await redraw();
  }

  async function rotate(token) {
    const effect =
      "The old secret stops working at once. The holder keeps their decisions and their record.";
    if (!(await ask(`Give ${token.name} a new secret?`, effect, "Rotate"))) return;
    const issued = await api("POST", path`/tokens/${token.id}/rotate`);
    reveal(issued);
    // This session ended with the old secret.
    if (token.id === user.id) await signIn(issued.token);
  }

  async function revoke(token) {
    const effect =
      token.id === user.id ? "It is your own, so this signs you out." : "It stops working at once.";
    if (
      !(await ask(
        `Revoke the token of ${token.name}?`,
        `${effect} This cannot be undone.`,
        "Revoke",
        { danger: true },
      ))
    )
      return;
    await api("DELETE", path`/tokens/${token.id}`);
    await redraw();
  }

  const columns = {
    Name: (token) => [h("bdi", token.name), " ", token.id === user.id && badge("you", "good")],
    Role: (token) => token.role,
    Id: (token) => h("code", token.id),
    Created: (token) => moment(token.created_at),
    "#Actions": (token) =>
      token.revoked_at
        ? h("span.muted", `Revoked ${moment(token.revoked_at)}`)
        : h(
            "div.buttons.end",
            action("Rotate", () => rotate(token)),
            action("Revoke", () => revoke(token)),
          ),
  };
  const tokens = await api("GET", "/tokens");
  return [
    card(
      "New token",
      h(
        "form.inline",
        { onsubmit: guarded(create) },
        field("Name", name),
        field("Role", role),
        h("button.primary", "Create"),
      ),
    ),
    card(
      "All tokens",
      table(
        columns,
        tokens.toSorted((a, b) => Boolean(a.revoked_at) - Boolean(b.revoked_at)),
      ),
    ),
  ];
}

function reveal({ name, role, token }) {
  const link = role !== "caller" && {
    "Sign-in link": new URL(`#token=${token}`, location.href).href,
  };
  showSecrets(`The token of ${name}`, { Token: token, ...link });
}
