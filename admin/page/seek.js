// Moving a subscription.

import { act, showOutcome } from './actions.js';
import { post } from './api.js';
import { answerOf, confirmed } from './confirm.js';
import { byId, render } from './dom.js';
import { idText, parsePosition } from './format.js';
import { errorText } from './parts.js';

const END = Number.MAX_SAFE_INTEGER; // past every head
const MAX_PLACES = 8;

// seek asks where to, and then whether the place that this turns out to be is right.
export async function seek(topic, sub) {
  const to = await askWhere(topic, sub);
  if (!to) return;
  let places;
  try {
    ({ places } = await post('seek', { topic: topic.name, subscription: sub.name, preview: true }, to));
  } catch (error) {
    return showOutcome('problem', `${sub.name} cannot be moved there: `, errorText(error.message));
  }
  const isElsewhere = to.seq > 0 && to.seq !== END && places[0].seq !== to.seq;
  const text = `${isElsewhere ? `The topic does not hold message ${to.seq}. ` : ''}It goes on with ${placesText(places, topic)}. It skips what it has not acked before that, and gets all from there on again, acked or not.`;
  if (await confirmed(`Move ${sub.name}?`, text + pauseNote(sub), 'Move it')) await move(topic, sub, to);
}

// skip moves an ordered subscription just past the message that it waits for.
export async function skip(topic, sub, message) {
  const text = `${sub.name} goes on with the next one. This message gets no more attempts, and does not become a dead letter.`;
  if (await confirmed(`Skip message ${idText(message)}?`, text + pauseNote(sub), 'Skip it')) {
    await move(topic, sub, { seq: message.seq + 1, partitions: [message.partition] }, { waitingFor: idText(message, true) });
  }
}

const pauseNote = (sub) => (sub.consumers > 0 && !sub.paused ? ' It is paused for the move, and then resumed.' : '');

function placesText(places, topic) {
  const texts = places.slice(0, MAX_PLACES).map((place) => idText(place, topic.heads.length > 1) + (place.atEnd ? ' (the next to be published)' : ''));
  return `message ${texts.join(', ')}${places.length > MAX_PLACES ? ' and so on' : ''}`;
}

// askWhere resolves to the body of a seek, or to nothing.
async function askWhere(topic, sub) {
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
      to = positionOf(form.elements, topic.heads.length);
      dialog.close();
    } catch (error) {
      render(byId('seek-error'), error.message);
    }
  };
  byId('seek-no').onclick = () => dialog.close();
  await answerOf(dialog);
  return to;
}

function positionOf(fields, partitions) {
  if (fields.to.value === 'earliest') return {};
  if (fields.to.value === 'latest') return { seq: END };
  const { time, partition, seq } = parsePosition(fields.position.value, partitions);
  if (!time && partitions > 1 && !fields.position.value.includes(':')) throw new Error(`Say which partition is to move, as in 0:${seq}.`);
  return time ? { time } : { seq, partitions: [partition] };
}

// move takes any further parameters of the request.
function move(topic, sub, to, params = {}) {
  return act(`Moving ${sub.name}`, async () => {
    const { places } = await post('seek', { topic: topic.name, subscription: sub.name, pause: true, ...params }, to);
    return `Moved ${sub.name} to ${placesText(places, topic)}.`;
  });
}
