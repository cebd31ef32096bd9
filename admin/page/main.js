// The frame of the page: logging in, the state of the connection, and which view is shown.

import { afterEachAction, forgetOutcome } from './actions.js';
import { ALL_LETTERS, address } from './address.js';
import { AllLettersView } from './all-letters.js';
import { canSign, logIn, logOut, loggedIn } from './api.js';
import { byId, h, keepingPointer, render, renderKeepingFocus } from './dom.js';
import { duration, utc } from './format.js';
import { interrupt, record } from './history.js';
import { OverviewView } from './overview.js';
import { empty, errorText, title } from './parts.js';
import { Poller } from './poller.js';
import { alarms, hasAlarm, hasStopped } from './problems.js';
import { drawSidebar } from './sidebar.js';
import { SubscriptionView } from './subscription.js';
import { line } from './text.js';
import { TopicView } from './topic.js';

const poller = new Poller(() => ({ filter: byId('filter').value, topic: address().topic }), {
  onAnswer() {
    record(poller.answer);
    showScreen('app');
    refresh();
  },
  onTrouble() {
    interrupt();
    draw();
  },
  onRefusal: (reason) => askForSecret(loggedIn() && reason),
});

let place; // the address that view is for
let view;
let isReady = false; // the view has been given an answer that is about its topic
let isArriving = false; // the view has yet to be given the focus

function viewFor({ path, topic, subscription }) {
  if (path === ALL_LETTERS) return new AllLettersView(draw);
  if (subscription) return new SubscriptionView(subscription, draw);
  return topic ? new TopicView(topic, draw) : new OverviewView();
}

// overviewNow adds the server's time at its last answer, its time now, and whether that answer is out of date.
function overviewNow() {
  const readAt = Date.parse(poller.answer.time);
  const isStale = Boolean(poller.trouble);
  return { ...poller.answer, readAt, isStale, now: isStale ? readAt + poller.age : readAt };
}

function navigate() {
  const before = place;
  place = address();
  if (place.path !== before?.path) {
    view?.close();
    view = viewFor(place);
    isArriving = true;
    showTopics(false);
    forgetOutcome();
  }
  if (!poller.answer) return;
  refresh();
  if (place.topic !== poller.answer.params.topic) poller.poll();
}

function refresh() {
  const { params, open } = poller.answer;
  isReady = !place.topic || (params.topic === place.topic && Boolean(open));
  if (isReady) view.refresh(overviewNow(), place.params);
  draw();
}

function draw() {
  showConnection();
  if (!poller.answer) return;
  const overview = overviewNow();
  document.title = [hasAlarm(overview) && overview.problems[0].title, view.name, 'brock'].filter(Boolean).join(' · ');
  drawSidebar(overview, place);
  keepingPointer(() => renderKeepingFocus(byId('view'), h('div', { key: place.path },
    place.path !== '' && alarms(overview, overview.open?.name),
    isReady ? view.draw(overview) : placeholder(overview))));
  if (isArriving && (isReady || overview.params.topic === place.topic)) arrive();
}

function placeholder(overview) {
  let why = overview.isStale ? 'It cannot be read until the server answers.' : 'Loading…';
  if (overview.params.topic === place.topic) {
    why = hasStopped(overview)
      ? 'It cannot be read, since the store has stopped.'
      : ['There is no topic ', line(place.topic), '. It may have been deleted; choose another from the list.'];
  }
  return [title(line(place.topic, 800)), empty(why)];
}

// arrive starts the reader at the top of a new view, or at the messages or letters that the address asks for.
function arrive() {
  isArriving = false;
  const target = (place.topic && Object.keys(place.params).length > 0 && (byId('messages-title') ?? byId('letters-title'))) || byId('view').querySelector('h1');
  scrollTo(0, 0);
  target.focus({ preventScroll: true });
  if (target.id) target.scrollIntoView();
}

function showScreen(name) {
  for (const id of ['app', 'login', 'insecure']) byId(id).hidden = id !== name;
  byId('skip').hidden = name !== 'app';
  byId('log-out').hidden = !loggedIn();
  byId('read-only').hidden = !poller.answer?.readOnly;
}

function connectionState() {
  if (!byId('login').hidden || !byId('insecure').hidden) return '';
  if (poller.trouble) return 'Offline';
  if (!poller.answer) return '';
  return hasStopped(poller.answer) ? 'Stopped' : 'Live';
}

function showConnection() {
  const state = connectionState();
  const isOffline = state === 'Offline';
  byId('connection').className = state.toLowerCase();
  render(byId('connection'), state);
  byId('app').classList.toggle('stale', isOffline);
  byId('lost').hidden = !isOffline;
  render(byId('lost-why'), isOffline && ['Connection lost: ', errorText(poller.trouble), '. Trying again.']);
  render(byId('lost-since'), isOffline && poller.answer && `All that is shown is as of ${utc(poller.answer.time)}, ${duration(poller.age)} ago.`);
}

function showTopics(isShown) {
  byId('show-topics').ariaExpanded = String(isShown);
}

function askForSecret(reason) {
  logOut();
  place = undefined;
  navigate(); // which ends the view's reads, and forgets what they found
  render(byId('view'));
  render(byId('topics'));
  showScreen(canSign ? 'login' : 'insecure');
  showConnection();
  render(byId('login-error'), reason);
  byId('secret').focus();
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
  poller.poll();
};

byId('log-out').onclick = () => {
  logOut();
  location.reload(); // which forgets all that was read
};

byId('filter').oninput = () => poller.poll();
byId('skip').onclick = () => byId('view').focus();
byId('show-topics').onclick = () => showTopics(byId('show-topics').ariaExpanded !== 'true');
afterEachAction(() => {
  draw();
  poller.poll();
});
addEventListener('hashchange', navigate);
document.addEventListener('visibilitychange', interrupt);
navigate();
poller.poll();
