// What every part of the page uses. Text only ever enters the page as text, never as markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const percent = (share) => `${Math.round(100 * share)}%`;
export const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

/** Call the server. A refusal becomes an Error with the server's own words. */
export async function api(path, body, method = body === undefined ? "GET" : "POST") {
  const json = body !== undefined && !(body instanceof Blob);
  const headers = json ? {"Content-Type": "application/json"} : {};
  const response = await fetch(`api/${path}`, {method, headers, body: json ? JSON.stringify(body) : body})
    .catch(() => { throw new Error("The server does not answer. Is it still running?"); });
  const content = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(content.error ?? "The server failed. Its terminal says why.");
  return content;
}

let fading;

/** Good news fades. Bad news stays until the user does something else. */
export function say(text, bad = false) {
  clearTimeout(fading);
  Object.assign($("#message"), {textContent: text, className: bad ? "bad" : ""});
  if (text && !bad) fading = setTimeout(() => say(""), 3500);
}

let queue = Promise.resolve();

/** Run a user's actions one after another, and show what goes wrong. */
export function act(action) {
  queue = queue.then(async () => {
    say("");
    document.body.classList.add("busy");
    try {
      await action();
    } catch (error) {
      say(error.message, true);
    }
    document.body.classList.remove("busy");
  });
}
