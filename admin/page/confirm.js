// A question before something that cannot be undone.

import { byId, render } from './dom.js';

// confirmed resolves to whether the action was chosen. Escape declines too.
export async function confirmed(title, text, action, decline = 'Cancel') {
  const dialog = byId('confirm');
  render(byId('confirm-title'), title);
  render(byId('confirm-text'), text);
  render(byId('confirm-yes'), action);
  render(byId('confirm-no'), decline);
  byId('confirm-yes').onclick = () => dialog.close('yes');
  byId('confirm-no').onclick = () => dialog.close();
  return await answerOf(dialog) === 'yes';
}

// answerOf shows a dialog, and resolves to the value that it is closed with.
export function answerOf(dialog) {
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue);
  });
}
