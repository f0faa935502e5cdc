// Text from the user or the server enters the page only through textContent and Option, never as
// markup. Addresses are relative, so that the page also works under a proxy's prefix.

const TYPING_PAUSE_MS = 400;
const FLAGS_SHOWN = 100;
const RIGHT_TO_LEFT = ["Adlm", "Arab", "Aran", "Hebr", "Mand", "Nkoo", "Rohg", "Syrc", "Thaa"];

const element = (id) => document.getElementById(id);
const [source, target, text, translation, key] =
  ["source", "target", "text", "translation", "key"].map(element);
const englishNames = new Intl.DisplayNames("en", { type: "language", fallback: "none" });

let languages = [];
let maxBytes = Infinity;
let typing;

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Error(answer.error ?? `The server answered with status ${response.status}.`);
}

async function post(path, body, signal) {
  if (!element("key-field").hidden && !key.value) {
    throw new Error("Enter the API key at the top of the page.");
  }
  return (await ask(path, { method: "POST", body, signal })).json();
}

const choices = () => ({ source: source.value, target: target.value, api_key: key.value });

// Wraps `work(signal, ...)` so that a new call cancels the one before, and errors are shown.
function latestOnly(errorId, work) {
  let running;
  return async (...given) => {
    running?.abort();
    const { signal } = (running = new AbortController());
    element(errorId).textContent = "";
    try {
      await work(signal, ...given);
    } catch (error) {
      if (!signal.aborted) element(errorId).textContent = error.message;
    }
  };
}

function showFlags(id, flags) {
  const items = flags.slice(0, FLAGS_SHOWN).map(({ kind, message, line }) => {
    const [item, label] = [document.createElement("li"), document.createElement("b")];
    label.textContent = line ? `Line ${line}, ${kind}` : kind;
    item.append(label, " ", message);
    return item;
  });
  if (flags.length > FLAGS_SHOWN) {
    items.push(document.createElement("li"));
    items.at(-1).textContent = `And ${flags.length - FLAGS_SHOWN} more.`;
  }
  element(id).replaceChildren(...items);
}

const translateText = latestOnly("text-error", async (signal) => {
  clearTimeout(typing);
  let answer = {};
  translation.setAttribute("aria-busy", "true");
  try {
    const body = JSON.stringify({ q: text.value, ...choices() });
    const json = new Blob([body], { type: "application/json" });
    if (text.value.trim()) answer = await post("translate", json, signal);
  } finally {
    if (!signal.aborted) {
      translation.removeAttribute("aria-busy");
      translation.textContent = answer.translatedText ?? "";
      element("copy").disabled = !answer.translatedText;
      showFlags("text-flags", answer.flags ?? []);
    }
  }
});

const translateFile = latestOnly("file-error", async (signal, files) => {
  const [file, status, link] = [files[0], element("file-status"), element("download")];
  URL.revokeObjectURL(link.href);
  link.hidden = true;
  showFlags("file-flags", []);
  status.textContent = `Translating ${file.name}…`;
  try {
    if (files.length > 1) throw new Error("Drop one file at a time.");
    if (file.size > maxBytes) {
      throw new Error(`${file.name} exceeds the limit of ${maxBytes.toLocaleString("en")} bytes.`);
    }
    const form = new FormData();
    for (const entry of Object.entries({ file, ...choices() })) form.append(...entry);
    const { translatedFileUrl, flags = [] } = await post("translate_file", form, signal);
    const response = await ask(`download_file/${translatedFileUrl.split("/").pop()}`, { signal });
    link.href = URL.createObjectURL(await response.blob());
    link.download = file.name;
    link.textContent = `Download ${file.name}`;
    link.hidden = false;
    link.click();
    const count = `${flags.length || "no"} ${flags.length === 1 ? "flag" : "flags"}`;
    status.textContent = `Translated, with ${count}.`;
    showFlags("file-flags", flags);
  } catch (error) {
    if (!signal.aborted) status.textContent = "";
    throw error;
  }
});

// A model's code need not be one that the browser can parse.
function describe(code) {
  try {
    return { name: englishNames.of(code), script: new Intl.Locale(code).maximize().script };
  } catch {
    return {};
  }
}

function offer(select, codes, wanted) {
  const options = codes.map((code) => new Option(describe(code).name ?? code, code));
  select.replaceChildren(...options.sort((a, b) => a.text.localeCompare(b.text)));
  select.value = codes.includes(wanted) ? wanted : codes[0];
}

const targetsOf = (code) => languages.find((language) => language.code === code).targets;

function choose(from, to) {
  offer(source, languages.filter((one) => one.targets.length).map((one) => one.code), from);
  offer(target, targetsOf(source.value), to);
  // The language decides the direction, since an Arabic sentence may begin with a Latin name.
  for (const [box, code] of [[text, source.value], [translation, target.value]]) {
    box.lang = code;
    box.dir = RIGHT_TO_LEFT.includes(describe(code).script) ? "rtl" : "auto";
  }
  element("swap").hidden = !targetsOf(target.value).includes(source.value);
  translateText();
}

// Browsers withhold navigator.clipboard from a page that another machine serves without HTTPS.
function copy() {
  getSelection().selectAllChildren(translation);
  document.execCommand("copy");
}

function listen() {
  element("form").onsubmit = (event) => {
    event.preventDefault();
    translateText();
  };
  text.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(translateText, TYPING_PAUSE_MS);
  };
  text.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element("form").requestSubmit();
  };
  key.onchange = () => translateText();
  source.onchange = target.onchange = () => choose(source.value, target.value);
  element("swap").onclick = () => {
    text.value = translation.textContent || text.value;
    choose(target.value, source.value);
  };
  element("copy").onclick = copy;
  element("file").onchange = ({ target: input }) => {
    if (input.files.length) translateFile([...input.files]);
    input.value = ""; // The same file may be chosen again.
  };
  for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag);
}

// A file may be dropped anywhere. The browser would otherwise leave the page to show it.
function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  element("drop").classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") translateFile([...event.dataTransfer.files]);
}

async function start() {
  const read = async (path) => (await ask(path)).json();
  const [served, settings] = await Promise.all([read("languages"), read("frontend/settings")]);
  languages = served;
  maxBytes = settings.byteLimit;
  element("key-field").hidden = !settings.keyRequired;
  element("formats").textContent = settings.supportedFilesFormat.join(" ");
  listen();
  choose(settings.language.source.code, settings.language.target.code);
}

latestOnly("text-error", start)();
