// Requests to the oracle.

import { stream } from "./storage.js";

const PATIENCE_MS = 30_000;

export let isLeaving = false;

export class Refused extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// The address serves another stream. No caller goes on, so what is unsent stays as it is kept.
function leave() {
  if (!isLeaving) {
    isLeaving = true;
    location.reload();
  }
  return new Promise(() => {});
}

export const request = async (...given) => (await send(...given)).json();

export async function send(path, body, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json" };
  if (stream) headers["Askwise-Stream"] = stream;
  // A header carries bytes, and the oracle compares UTF-8.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers,
    signal: AbortSignal.timeout(PATIENCE_MS),
    ...options,
  });
  if (response.ok) return response;
  if (response.status === 409) return leave();
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const problem = await response.json().catch(() => ({}));
  throw new Refused(response.status, problem.detail ?? response.statusText);
}

// The cause, as the end of a sentence.
export const explain = (error) => (error instanceof Refused ? error.message : "askwise has stopped, or cannot be reached").replace(/\.?$/, ".");

export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
