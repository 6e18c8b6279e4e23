// The theme follows the system's light or dark setting, until the button overrides it.

const THEME_ITEM = "cordon.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

const systemTheme = () => (systemIsDark.matches ? "dark" : "light");
const currentTheme = () => localStorage.getItem(THEME_ITEM) ?? systemTheme();
const otherTheme = () => (currentTheme() === "dark" ? "light" : "dark");

export function setUpThemeButton(button) {
  const apply = () => {
    document.documentElement.style.colorScheme = currentTheme();
    button.title = button.ariaLabel = `Use the ${otherTheme()} theme`;
  };
  button.addEventListener("click", () => {
    if (otherTheme() === systemTheme()) localStorage.removeItem(THEME_ITEM);
    else localStorage.setItem(THEME_ITEM, otherTheme());
    apply();
  });
  systemIsDark.addEventListener("change", apply);
  apply();
}
