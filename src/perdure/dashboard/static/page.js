// Reading the page again, and sending actions.

import { morph } from "./morph.js";

export const main = document.querySelector("main");
const toast = document.getElementById("toast");
const offline = document.getElementById("offline");
let toastTimer;
let reading = Promise.resolve();
let waiting = null;

export function tell(text, isError = false) {
  toast.textContent = text;
  toast.className = isError ? "error" : "";
  toast.hidden = !text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), isError ? 10000 : 3000);
}

export async function read(path) {
  const response = await fetch(path);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { status: response.status, page };
}

// One read at a time. All who ask during one share the next.
export function refresh() {
  waiting ??= reading.then(() => {
    waiting = null;
    return redraw();
  });
  reading = waiting;
  return waiting;
}

async function redraw() {
  const { status, page } = await read(location.href).catch(() => ({ status: 503 }));
  const fresh = page?.querySelector("main");
  const isAway = status >= 500 || status === 429 || !fresh;
  offline.hidden = !isAway;
  if (isAway) return;
  const isUpgraded = page.querySelector("script").src !== document.querySelector("script").src;
  if (isUpgraded || fresh.dataset.section !== main.dataset.section) return location.reload();
  const places = new Map([...main.querySelectorAll(".approval")].map((card) => [card, card.offsetTop]));
  keepingTheEnd(() => morph(main, fresh));
  document.title = page.title;
  for (const card of main.querySelectorAll(".approval")) if (places.get(card) !== card.offsetTop) holdClicks(card);
}

// An approval that has just moved or come may lie under a click that was meant for another.
function holdClicks(card) {
  card.animate({ pointerEvents: ["none", "none"], opacity: [0.5, 1] }, 600);
}

// A chat that is scrolled to its end stays there.
export function keepingTheEnd(change) {
  const root = document.documentElement;
  const wasAtEnd = root.scrollHeight - root.scrollTop - root.clientHeight < 80;
  change();
  if (wasAtEnd && document.getElementById("composer")?.dataset.session) root.scrollTop = root.scrollHeight;
}

// The server's answer, or null once the reader has been told what went wrong.
export async function post(path, values) {
  const headers = { "content-type": "application/json", "x-perdure-key": localStorage.getItem("key") ?? "" };
  try {
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(values) });
    const answer = await response.json();
    if (response.ok) return answer;
    tell(answer.error, true);
  } catch {
    tell("Perdure is not answering, so that may not have arrived.", true);
  }
  return null;
}

export async function follow(done) {
  if (done.go) {
    sessionStorage.setItem("note", done.note);
    location.assign(done.go);
    return;
  }
  tell(done.note);
  await refresh();
}
