// Logging in, polling and the address, which is #tenant/namespace/topic[/subscription].

import { canSign, get, logIn, logOut, loggedIn } from './api.js';
import { byId, h, render, say } from './dom.js';
import { shortName } from './format.js';
import { interrupt, record } from './history.js';
import { overview } from './overview.js';
import { drawSidebar } from './sidebar.js';
import { line } from './text.js';
import { topicView } from './topic.js';

const INTERVAL = 1000;
const MAX_INTERVAL = 10_000;

let stats; // the last answer, with the triggers and the server's time in milliseconds
let view; // of the open topic; the overview needs none
let timer, polling;

function address() {
  const parts = location.hash.slice(1).split('/');
  return { topic: parts.slice(0, 3).join('/'), subscription: parts[3] };
}

function draw() {
  if (!stats) return;
  drawSidebar(stats, view?.name);
  render(byId('view'), h('div', { key: view?.name }, view ? view.draw(stats) : overview(stats)));
}

function refresh() {
  if (!stats) return;
  view?.refresh(stats, address().subscription);
  draw();
}

function navigate() {
  const { topic, subscription } = address();
  if (topic !== (view?.name ?? '')) {
    view = topic ? topicView(topic, draw) : undefined;
    scrollTo(0, 0);
  }
  document.title = topic ? `${shortName(topic)} · brock` : 'brock';
  refresh();
  if (subscription) byId('letters')?.scrollIntoView({ block: 'nearest' });
}

function showScreen(name) {
  for (const id of ['app', 'login', 'insecure']) byId(id).hidden = id !== name;
  byId('log-out').hidden = !loggedIn();
  byId('read-only').hidden = !stats?.readOnly;
  say('store-error', stats?.error && ['The store has stopped accepting writes: ', line(stats.error, 1000)]);
}

function showConnection(state, problem) {
  byId('connection').className = state.toLowerCase();
  render(byId('connection'), state);
  say('lost', problem && ['Connection lost: ', line(problem, 1000), '. Trying again.', stats && ' What is shown may be out of date.']);
}

function askForSecret(reason) {
  logOut();
  stats = undefined;
  render(byId('view'));
  render(byId('topics'));
  showScreen(canSign ? 'login' : 'insecure');
  showConnection('');
  render(byId('login-error'), reason);
  byId('secret').focus();
}

async function poll() {
  clearTimeout(timer);
  if (polling || document.hidden || !byId('login').hidden) return;
  polling = true;
  const started = performance.now();
  let fresh;
  try {
    fresh = { ...await get('stats'), triggers: await get('triggers') };
  } catch (error) {
    interrupt();
    if (error.code === 'unauthorized') return askForSecret(loggedIn() && error.message);
    showConnection('Offline', error.message);
  } finally {
    polling = false;
  }
  // A store with thousands of topics is slow to describe, so it is asked less often.
  timer = setTimeout(poll, Math.min(Math.max(3 * (performance.now() - started), INTERVAL), MAX_INTERVAL));
  if (!fresh) return;

  const first = !stats;
  stats = { ...fresh, now: Date.parse(fresh.time) };
  record(stats, stats.now, address().topic);
  showScreen('app');
  showConnection('Live');
  if (first) navigate();
  else refresh();
}

byId('login').onsubmit = async (event) => {
  event.preventDefault();
  render(byId('login-error'));
  try {
    await logIn(byId('secret').value.trim());
  } catch (error) {
    render(byId('login-error'), error.message);
    byId('secret').select();
    return;
  }
  byId('secret').value = '';
  showScreen();
  poll();
};

byId('log-out').onclick = () => {
  logOut();
  location.reload(); // which forgets all that was read
};

byId('filter').oninput = () => drawSidebar(stats, view?.name);
byId('skip').onclick = () => byId('view').focus();
addEventListener('hashchange', navigate);
document.addEventListener('visibilitychange', () => {
  interrupt();
  poll();
});
poll();
