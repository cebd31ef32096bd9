// Changes to the store. One runs at a time, and its outcome stays in view until it is dismissed.

import { byId, h, render } from './dom.js';
import { button, errorText } from './parts.js';

let isBusy = false;
let onChange = () => {};

// afterEachAction has a function called when an action begins, and when it ends.
export function afterEachAction(f) {
  onChange = f;
}

export const cannotAct = (overview) => isBusy || overview.isStale;

// act runs work, which resolves to a sentence about what it has done. doing is a phrase such as "Pausing billing".
export async function act(doing, work) {
  isBusy = true;
  showOutcome('', `${doing}…`);
  onChange();
  try {
    showOutcome('done', await work());
  } catch (error) {
    showOutcome('problem', `${doing} did not finish: `, errorText(error.message), !error.code && '. Some or all of it may have been carried out.');
  }
  isBusy = false;
  onChange();
}

export function showOutcome(kind, ...text) {
  render(byId('outcome'), text.length > 0 && h('div', { class: 'card' },
    h('p', { class: kind }, ...text),
    kind && button('Dismiss', dismiss)));
}

function dismiss() {
  showOutcome();
  byId('view').focus({ preventScroll: true });
}

export function forgetOutcome() {
  if (!isBusy) showOutcome();
}
