// A question before something that cannot be undone.

import { byId, render } from './dom.js';

// confirmed resolves to whether the action was chosen. Escape and Cancel both decline.
export function confirmed(title, text, action) {
  const dialog = byId('confirm');
  render(byId('confirm-title'), title);
  render(byId('confirm-text'), text);
  render(byId('confirm-yes'), action);
  byId('confirm-yes').onclick = () => dialog.close('yes');
  byId('confirm-no').onclick = () => dialog.close();
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === 'yes');
  });
}
