// Requests to the server, which the cookie set from the link authorises.

import { t } from "./words.js";

const POLL_MS = 250;

export const url = (path, query = {}) => `/api/${path}?${new URLSearchParams(query)}`;

/** Another folder may be served at this address later, and must not get this one's changes. */
export const headers = {};

/** The server's own errors are rows of words.json. Those of the library under it are in English. */
export const explain = ({ key, values, message }) => (key ? t(key, values) : (message ?? t("serverFault")));

/** An error with `tiers` asks the user to choose among them. */
export const refusal = (answer) => Object.assign(new Error(explain(answer)), { tiers: answer.tiers });

export async function request(address, options = {}) {
  let response;
  try {
    response = await fetch(address, { ...options, headers: { ...headers, ...options.headers } });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error(t("unreachable"));
  }
  if (!response.ok) throw refusal(await response.json().catch(() => ({})));
  return response;
}

export const get = async (path, query) => (await request(url(path, query))).json();

export async function post(path, body = {}, options = {}) {
  const json = { "Content-Type": "application/json" };
  return (await request(url(path), { method: "POST", headers: json, body: JSON.stringify(body), ...options })).json();
}

/** Ask for slow work again and again, until the server has the result in place of its progress. */
export async function patiently(path, body, onProgress, signal) {
  for (;;) {
    const answer = await post(path, body, { signal });
    if (!answer.working) return answer;
    onProgress(answer.working.done);
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
}
