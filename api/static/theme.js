// Light or dark. Not a module: it must run before the first paint.
{
  const KEY = "hubtune-theme";
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  const root = document.documentElement;

  const apply = () => {
    root.dataset.theme = localStorage.getItem(KEY) ?? systemTheme();
    root.classList.toggle("dark-mode", root.dataset.theme === "dark"); // For Swagger UI.
    document.querySelector("#theme")?.setAttribute("aria-pressed", root.dataset.theme === "dark");
    dispatchEvent(new Event("themechange"));
  };

  const toggle = () => {
    const wanted = root.dataset.theme === "dark" ? "light" : "dark";
    if (wanted === systemTheme()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, wanted);
    apply();
  };

  apply();
  system.addEventListener("change", apply);
  addEventListener("DOMContentLoaded", () => {
    document.querySelector("#theme")?.addEventListener("click", toggle);
    apply();
  });
}
