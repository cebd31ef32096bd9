// Calls to the admin API, signed with a secret that never leaves the browser.

const READ_TIMEOUT = 30_000;
const CUT_SHORT = { message: 'the answer was cut short' };
const STORED = `brock secret ${location.pathname}`;
const encoder = new TextEncoder();

export const canSign = Boolean(crypto.subtle);

// A browser may refuse storage. Then a login lasts until the next reload.
function storage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let secret = canSign ? storage((s) => s.getItem(STORED)) : null;

let quickestAnswer = Infinity;

// roundTrip is how much of a request's time is the network's, and not the server's.
export const roundTrip = () => quickestAnswer;

export const loggedIn = () => Boolean(secret);

// logIn keeps a secret only once the server has accepted it.
export async function logIn(candidate) {
  await send('GET', 'triggers', {}, { key: candidate, signal: AbortSignal.timeout(READ_TIMEOUT) });
  secret = candidate;
  storage((s) => s.setItem(STORED, secret));
}

export function logOut() {
  secret = null;
  storage((s) => s.removeItem(STORED));
}

export async function get(name, params = {}, signal = AbortSignal.timeout(READ_TIMEOUT)) {
  const text = await textOf(await send('GET', name, params, { signal }));
  try {
    return JSON.parse(text);
  } catch {
    throw failure(errorAtEnd(text) ?? CUT_SHORT);
  }
}

// An answer that failed halfway ends with its error, and lacks only its closing brace.
function errorAtEnd(text) {
  try {
    return JSON.parse(`${text}}`).error;
  } catch {
    return null;
  }
}

// A change gets as long as it needs, since giving up would not undo it.
export async function post(name, params, body = {}) {
  return JSON.parse(await textOf(await send('POST', name, params, { body: JSON.stringify(body) })));
}

// stream gives take the frames of an answer, some at a time as they arrive. It fails unless it got them all.
export async function stream(name, params, signal, take) {
  const reader = (await send('GET', name, params, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw failure(CUT_SHORT);
    const lines = (unfinished + value).split('\n');
    unfinished = lines.pop();
    const frames = lines.map((line) => JSON.parse(line));
    take(frames);
    if (frames.at(-1)?.error) throw failure(frames.at(-1).error);
    if (frames.at(-1)?.done) return;
  }
}

const failure = ({ code, message }) => Object.assign(new Error(message), { code });

const textOf = (response) => response.text().catch(() => Promise.reject(failure(CUT_SHORT)));

// send returns only a response that has succeeded.
async function send(method, name, params, { body, signal, key = secret }) {
  const url = new URL(`api/${name}`, location.href);
  url.search = new URLSearchParams(params);
  const headers = body ? { 'Content-Type': 'application/json' } : {};
  // The query is read back from the URL, so what is signed is what is sent.
  if (key) headers.Authorization = await sign(key, method, `/api/${name}`, url.search.slice(1), body ?? '');

  let response;
  try {
    const began = performance.now();
    response = await fetch(url, { method, headers, body, signal, redirect: 'error' });
    quickestAnswer = Math.min(quickestAnswer, performance.now() - began);
  } catch {
    throw failure({ message: 'the server does not answer' });
  }
  if (response.ok) return response;
  const ours = response.headers.get('Content-Type') === 'application/json' && JSON.parse(await textOf(response)).error;
  throw failure(ours?.message ? ours : { message: `the server answers with status ${response.status}` });
}

const hex = (bytes) => Array.from(new Uint8Array(bytes), (b) => b.toString(16).padStart(2, '0')).join('');

async function sign(key, method, path, query, body) {
  const time = Math.floor(Date.now() / 1000);
  const nonce = hex(crypto.getRandomValues(new Uint8Array(16)));
  const digest = hex(await crypto.subtle.digest('SHA-256', encoder.encode(body)));
  const hmac = await crypto.subtle.importKey('raw', encoder.encode(key), { name: 'HMAC', hash: 'SHA-256' }, false, ['sign']);
  const signature = await crypto.subtle.sign('HMAC', hmac, encoder.encode([method, path, query, digest, time, nonce].join('\n')));
  return `Brock ${time}.${nonce}.${digest}.${hex(signature)}`;
}
