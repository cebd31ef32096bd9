// Moving a subscription.

import { act, showOutcome } from './actions.js';
import { post } from './api.js';
import { answerOf, confirmed } from './confirm.js';
import { byId, render } from './dom.js';
import { idText, parsePosition } from './format.js';
import { errorText } from './parts.js';

const END = Number.MAX_SAFE_INTEGER; // past every head
const DRAIN_TRIES = 40; // how often a seek is tried while handlers finish
const DRAIN_STEP = 250;
const MAX_PLACES = 8;

// seek asks where to, and then whether the place that this turns out to be is right.
export async function seek(topic, sub) {
  const to = await askWhere(sub);
  if (!to) return;
  let places;
  try {
    ({ places } = await post('seek', { topic: topic.name, subscription: sub.name, preview: true }, to));
  } catch (error) {
    return showOutcome('problem', `${sub.name} cannot be moved there: `, errorText(error.message));
  }
  const text = `It goes on with ${placesText(places, topic)}. It skips what it has not acked before that, and gets all from there on again, acked or not.`;
  if (await confirmed(`Move ${sub.name}?`, text + pauseNote(sub), 'Move it')) await move(topic, sub, to);
}

// skip moves an ordered subscription just past the message that it waits for.
export async function skip(topic, sub, message) {
  const text = `${sub.name} goes on with the next one. This message gets no more attempts, and does not become a dead letter.`;
  if (await confirmed(`Skip message ${idText(message)}?`, text + pauseNote(sub), 'Skip it')) {
    await move(topic, sub, { seq: message.seq + 1, partitions: [message.partition] }, message);
  }
}

const mustPause = (sub) => sub.consumers > 0 && !sub.paused;

const pauseNote = (sub) => (mustPause(sub) ? ' It is paused for the move, and then resumed.' : '');

function placesText(places, topic) {
  const texts = places.slice(0, MAX_PLACES).map((place) => idText(place, topic.heads.length > 1) + (place.atEnd ? ' (the next to be published)' : ''));
  return `message ${texts.join(', ')}${places.length > MAX_PLACES ? ' and so on' : ''}`;
}

// askWhere resolves to the body of a seek, or to nothing.
async function askWhere(sub) {
  const dialog = byId('seek');
  const form = dialog.querySelector('form');
  let to;
  form.reset();
  render(byId('seek-title'), `Move ${sub.name} to`);
  render(byId('seek-error'));
  form.elements.position.oninput = () => {
    form.elements.to.value = 'position';
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    try {
      to = positionOf(form.elements);
      dialog.close();
    } catch (error) {
      render(byId('seek-error'), error.message);
    }
  };
  byId('seek-no').onclick = () => dialog.close();
  await answerOf(dialog);
  return to;
}

function positionOf(fields) {
  if (fields.to.value === 'earliest') return {};
  if (fields.to.value === 'latest') return { seq: END };
  const { time, partition, seq } = parsePosition(fields.position.value);
  return time ? { time } : { seq, partitions: [partition] };
}

// move is given the message to skip, if that is what it is for.
function move(topic, sub, to, skipped) {
  const params = { topic: topic.name, subscription: sub.name };
  const seekParams = skipped ? { ...params, waitingFor: idText(skipped, true) } : params;
  return act(`Moving ${sub.name}`, async () => {
    if (mustPause(sub)) await post('pause', params);
    try {
      const { places } = await onceDrained(() => post('seek', seekParams, to));
      return `Moved ${sub.name} to ${placesText(places, topic)}.`;
    } finally {
      if (mustPause(sub)) await post('resume', params);
    }
  });
}

// onceDrained repeats a seek that is refused because handlers are still running.
async function onceDrained(attempt) {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      if (error.code !== 'busy' || tries === DRAIN_TRIES) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, DRAIN_STEP));
  }
}
