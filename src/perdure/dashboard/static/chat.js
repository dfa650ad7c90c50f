// The composer, and the stream that keeps a chat live. All HTML that is put into the page here was made by the server.

import { follow, keepingTheEnd, post, refresh, tell } from "./page.js";

const MOST_BYTES = 40e6;
const byId = (id) => document.getElementById(id);
const composer = byId("composer");
const text = byId("text");
const session = composer.dataset.session;
const unsent = `unsent ${session}`;
let files = [];
let key = null; // it stays while the message does, so that sending again after a failure does no harm
let isSending = false;

function newKey() {
  return [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.slice(reader.result.lastIndexOf(",") + 1) });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

async function send(event) {
  event.preventDefault();
  if (isSending || (!text.value.trim() && !files.length)) return;
  isSending = true;
  const message = { ...Object.fromEntries(new FormData(composer, event.submitter)), session, key: (key ??= newKey()) };
  try {
    const sent = await post("/chat", { ...message, files: await Promise.all(files.map(encoded)) });
    if (sent) await showSent(sent, message.text);
  } catch (error) {
    tell(error.message, true);
  }
  isSending = false;
}

async function showSent(sent, sentText) {
  text.value = text.value.startsWith(sentText) ? text.value.slice(sentText.length) : text.value;
  onInput();
  setFiles([]);
  if (sent.go) sessionStorage.setItem("said", sent.said);
  showSaid(sent.said);
  isSending = false;
  await follow(sent);
  scrollTo(0, document.documentElement.scrollHeight);
}

function showSaid(html) {
  byId("said").className = html ? "card prose" : "";
  byId("said").innerHTML = html;
}

function setFiles(chosen) {
  if (chosen.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES) {
    return tell("A message's files may have 40 MB together.", true);
  }
  files = chosen;
  key = null;
  byId("files").replaceChildren(...files.map(buttonToRemove));
}

function buttonToRemove(file) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: `${file.name} ×` });
  button.addEventListener("click", () => setFiles(files.filter((other) => other !== file)));
  return button;
}

function takeFiles(event, given) {
  if (!given.length) return;
  event.preventDefault();
  setFiles([...files, ...given]);
}

function onInput() {
  key = null;
  sessionStorage.setItem(unsent, text.value);
  const commands = [...byId("commands").children];
  for (const command of commands) command.hidden = !text.value || !command.dataset.name.startsWith(text.value);
  byId("commands").hidden = commands.every((command) => command.hidden);
}

function complete(command) {
  text.value = `${command.dataset.name} `;
  text.focus();
  onInput();
}

function onKey(event) {
  const hasKeyboard = matchMedia("(hover: hover)").matches;
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing && hasKeyboard) {
    event.preventDefault();
    composer.requestSubmit(byId("send"));
  } else if (event.key === "Tab" && !event.shiftKey && !byId("commands").hidden) {
    event.preventDefault();
    complete(byId("commands").querySelector("li:not([hidden])"));
  }
}

let stream = null;
let draft = "";

function showDraft() {
  if (byId("draft")) keepingTheEnd(() => (byId("draft").innerHTML = draft));
}

// A browser allows few connections to one host, so a hidden tab gives up its own.
function connect() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(`/chat/${encodeURIComponent(session)}/events`);
  stream.addEventListener("draft", (event) => {
    draft = JSON.parse(event.data);
    showDraft();
  });
  stream.addEventListener("changed", () => {
    draft = "";
    refresh().then(showDraft);
  });
  stream.addEventListener("error", () => {
    stream.close();
    refresh();
    setTimeout(connect, 1000);
  });
}

composer.addEventListener("submit", send);
text.addEventListener("input", onInput);
text.addEventListener("keydown", onKey);
text.addEventListener("paste", (event) => takeFiles(event, event.clipboardData.files));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => takeFiles(event, event.dataTransfer.files));
byId("attach").addEventListener("click", () => byId("picker").click());
byId("commands").addEventListener("click", (event) => event.target.closest("li") && complete(event.target.closest("li")));
byId("picker").addEventListener("change", (event) => {
  takeFiles(event, event.target.files);
  event.target.value = "";
});
text.value ||= sessionStorage.getItem(unsent) ?? "";
showSaid(sessionStorage.getItem("said") ?? "");
sessionStorage.removeItem("said");
if (session) {
  scrollTo(0, document.documentElement.scrollHeight);
  document.addEventListener("visibilitychange", connect);
  connect();
}
