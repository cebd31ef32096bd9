// Redriving and discarding a selection of dead letters. Each takes a sentence about them, and resolves to whether it was tried.

import { act } from './actions.js';
import { post } from './api.js';
import { confirmed } from './confirm.js';
import { count, plural } from './format.js';
import { line } from './text.js';

const letters = (n) => plural(n, 'dead letter');

async function send(route, bodies) {
  let total = 0;
  for (const body of bodies) total += (await post(route, {}, body)).count;
  return total;
}

const shortfall = (done, expected) => (done < expected ? ` ${count(expected - done)} more had left the list already.` : '');

export async function redrive(selection, which) {
  const { size, redrivable, hasAllMatching } = selection;
  const bodies = selection.bodies();
  const stranded = size > redrivable ? ` ${count(size - redrivable)} of those ticked stay, since their subscription has been deleted.` : '';
  const warning = `Each goes back to the subscription that failed it, ahead of newer messages.${stranded}`;
  if (hasAllMatching && !await confirmed(`Redrive ${letters(redrivable)}?`, [line(which, 1000), warning], 'Redrive')) return false;
  await act(`Redriving ${letters(redrivable)}`, async () => {
    const done = await send('redrive', bodies);
    return `Redrove ${letters(done)}.${shortfall(done, redrivable)}${stranded}`;
  });
  return true;
}

export async function discard(selection, which) {
  const { size } = selection;
  const bodies = selection.bodies();
  if (!await confirmed(`Discard ${letters(size)}?`, [line(which, 1000), 'Once discarded, a letter cannot be redriven.'], 'Discard')) return false;
  await act(`Discarding ${letters(size)}`, async () => {
    const done = await send('discard', bodies);
    return `Discarded ${letters(done)}.${shortfall(done, size)}`;
  });
  return true;
}
