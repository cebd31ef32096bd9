// How long a subscription's handler takes.

import { h } from './dom.js';
import { count, plural, seconds } from './format.js';

export function handlerTime({ count: calls, sum, buckets }) {
  const bars = buckets.map(({ atMost, count: upTo }, i) => ({ label: `≤ ${seconds(atMost)}`, calls: upTo - (buckets[i - 1]?.count ?? 0) }));
  const last = buckets.at(-1);
  if (last.count < calls) bars.push({ label: `> ${seconds(last.atMost)}`, calls: calls - last.count });
  const most = Math.max(...bars.map((bar) => bar.calls));
  return h('figure', { id: 'handler-time', class: 'card histogram' },
    h('figcaption', null, 'Handler duration'),
    h('p', { class: 'quiet' }, `${plural(calls, 'call')} since the service started, ${seconds(sum / calls)} on average. ${percentile(0.99, calls, buckets)}`),
    h('dl', null, bars.map((bar) => h('div', { key: bar.label },
      h('dt', null, bar.label),
      h('dd', null,
        h('svg', { viewBox: `0 0 ${most} 1`, preserveAspectRatio: 'none', 'aria-hidden': 'true' }, h('rect', { width: bar.calls, height: 1 })),
        h('span', null, count(bar.calls)))))));
}

function percentile(share, calls, buckets) {
  const bucket = buckets.find((b) => b.count >= share * calls);
  return bucket ? `${share * 100}% took at most ${seconds(bucket.atMost)}.` : '';
}
