// Not a module: it must run before the first paint, or the other theme flashes.
{
  const root = document.documentElement;
  const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

  document.addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    root.dataset.theme = (root.dataset.theme ?? system()) === "dark" ? "light" : "dark";
    if (root.dataset.theme === system()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", root.dataset.theme);
  });

  const chosen = localStorage.getItem("theme");
  if (chosen) root.dataset.theme = chosen;
}
