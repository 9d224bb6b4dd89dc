// Exchanges a key for the cookie. The key itself is kept nowhere.
import { request } from "../api.js";
import { element } from "../dom.js";

export function showSignIn(main, signal, onSignedIn) {
  const key = element("input", { id: "key", type: "password", required: "", autocomplete: "current-password" });
  const problem = element("p", { class: "failed", role: "alert" },
    location.hash === "#/expired" && "That sign-in link has expired.",
  );
  const form = element("form", { class: "card narrow" },
    element("h1", {}, "Sign in"),
    element("p", { class: "muted" }, "On the server, ", element("code", {}, "hubtune token"), " prints the admin key."),
    element("label", { for: "key" }, "Key"),
    key,
    problem,
    element("button", { class: "button" }, "Sign in"),
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await request("POST", "sign-in", { signal, key: key.value.trim() });
      onSignedIn();
    } catch (error) {
      problem.textContent = error.message;
    }
  });
  main.replaceChildren(form);
  key.focus();
}
