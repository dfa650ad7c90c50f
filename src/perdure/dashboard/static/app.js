// What every page has: the login's key, actions, parts that load when they are opened, live updates, and keys.

import { follow, main, post, read, refresh, tell } from "./page.js";

function takeKey() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("key")) return;
  localStorage.setItem("key", given.get("key"));
  history.replaceState(null, "", location.pathname);
  if (given.get("then") === "temporal") location.assign("/temporal");
}

async function act(event) {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const values = Object.fromEntries(new FormData(form, event.submitter));
  const buttons = form.querySelectorAll("button");
  for (const button of buttons) button.disabled = true;
  const done = await post(form.dataset.post, values);
  if (done) {
    await follow(done);
    if (!done.go) form.reset();
  }
  for (const button of buttons) button.disabled = false;
}

async function load(details) {
  if (!details.open || !details.dataset?.load) return;
  const place = details.querySelector(":scope > [data-keep]");
  const { page } = await read(details.dataset.load).catch(() => ({}));
  const part = page?.querySelector("[data-part]") ?? page?.querySelector("main > *");
  place.replaceChildren(part ?? "Perdure is not answering.");
}

async function stayLive() {
  for (let seconds = 1; ; seconds++) {
    await new Promise((resume) => setTimeout(resume, 1000));
    if (!document.hidden && seconds % main.dataset.live === 0) await refresh();
  }
}

let lastKey = "";

function onKey(event) {
  const isTyping = event.target.matches("input, textarea");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const wanted = event.key === "/" ? "f" : lastKey === "g" && event.key;
  const link = [...document.querySelectorAll("nav a[data-key]")].find((each) => each.dataset.key === wanted);
  lastKey = event.key;
  if (!link) return;
  event.preventDefault();
  link.click();
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

// Each is scrolled within its own box, and the page stays where it is.
function showWhatIsCurrent() {
  const section = document.querySelector("nav [aria-current]");
  if (section) section.parentElement.scrollLeft = section.offsetLeft - 100;
  const line = document.querySelector(".script [aria-current]");
  if (line) line.parentElement.scrollTop = line.offsetTop - 120;
}

takeKey();
tell(sessionStorage.getItem("note") ?? "");
sessionStorage.removeItem("note");
document.addEventListener("submit", act);
document.addEventListener("toggle", (event) => load(event.target), true);
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", () => !document.hidden && main.dataset.live && refresh());
document.getElementById("theme").addEventListener("click", switchTheme);
document.querySelectorAll("details[data-load][open]").forEach(load);
showWhatIsCurrent();
stayLive();
