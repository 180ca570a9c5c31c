// Which view is in sight, and the theme.

const THEME_KEY = "agent-core-inspector-theme";
/** Here one pane fills the window. It is as wide as in page.css. */
const narrow = matchMedia("(max-width: 700px)");
/** @type {HTMLButtonElement[]} */
const paneButtons = [...byId("panes").children];
/** @type {() => void} */
let onPaneShown;

/** @param {string} pane `list`, `details`, `talk` or `diagram` */
function showPane(pane) {
  if (pane === "talk" && !hasTalk) return;
  const shown = document.body.dataset;
  const isNew = pane === "talk" && (narrow.matches ? shown.pane : shown.stage) !== pane;
  shown.pane = pane;
  if (pane === "talk" || pane === "diagram") shown.stage = pane;
  for (const button of paneButtons) button.ariaPressed = String(button.dataset.pane === (narrow.matches ? shown.pane : shown.stage));
  if (isNew) onPaneShown?.();
}

/**
 * Uses the browser's storage, which a sandboxed frame or the reader's settings may forbid.
 * @param {(storage: Storage) => string | void} use
 */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME_KEY, style.colorScheme));
  drawOverview();
}

/** @param {() => void} onTalk Is called when the conversation comes into sight. */
function watchPanes(onTalk) {
  document.documentElement.style.colorScheme = withStorage((storage) => storage.getItem(THEME_KEY)) || "";
  byId("theme").onclick = switchTheme;
  for (const button of paneButtons) {
    button.onclick = () => showPane(button.dataset.pane);
    if (button.dataset.pane === "talk" && !hasTalk) button.remove();
  }
  narrow.onchange = () => showPane(document.body.dataset.pane);
  showPane(logs.size ? "talk" : "diagram");
  showPane("details");
  onPaneShown = onTalk;
}
