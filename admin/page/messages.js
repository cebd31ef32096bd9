// A topic's latest messages. The list holds still while someone is reading it.

import { get } from './api.js';
import { h } from './dom.js';
import { code, empty, quiet, section } from './parts.js';
import { VIEW, idOf, preview, recordRow } from './record.js';
import { line } from './text.js';

const LIMIT = 20;

export function messageList(redraw) {
  const opened = new Set();
  let records, problem, loadedAt, loading;

  function reading() {
    const list = document.querySelector('#messages ul');
    const selection = getSelection();
    return Boolean(list) && (opened.size > 0 || list.matches(':has(:focus-visible)') ||
      (matchMedia('(hover: hover)').matches && list.matches(':hover')) ||
      (!selection.isCollapsed && selection.containsNode(list, true)));
  }

  async function refresh(topic) {
    const version = `${topic.published} ${topic.retained}`;
    if (loading || version === loadedAt || reading()) return;
    loading = true;
    try {
      const peeked = await get('peek', { topic: topic.name, limit: LIMIT, ...VIEW });
      if (!reading()) [records, loadedAt, problem] = [peeked.records.reverse(), version, null];
    } catch (error) {
      problem = error.message;
    }
    loading = false;
    redraw();
  }

  function draw(topic, { now }) {
    const row = (r) => h('li', { key: idOf(r) },
      recordRow(r, { id: topic.heads.length > 1 ? idOf(r) : `${r.seq}`, gist: preview(r), opened, now, redraw }));
    return section('messages', 'Latest messages', quiet(reading() ? 'Paused while you read' : 'Newest first'),
      problem && h('p', { class: 'problem' }, 'They cannot be read: ', line(problem, 1000)),
      !records && !problem && empty('Loading…'),
      records?.length > 0 && h('ul', { class: 'card records' }, records.map(row)),
      records?.length === 0 && (topic.published > 0
        ? empty('It holds none now. Retention removes messages that no subscription needs.')
        : empty('Nothing has been published. Try ', code(`brock topic publish --topic ${topic.name} --data hello`), '.')));
  }

  return { refresh, draw };
}
