// Numbers, times and names as people read them.

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });

export const count = (n) => whole.format(n);
export const compact = (n) => short.format(n);
export const rate = (n) => (n === undefined ? '–' : `${compact(n >= 10 ? Math.round(n) : n)}/s`);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${Number((n / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export function duration(ms) {
  const s = Math.max(Math.floor(ms / 1000), 0);
  if (s < 120) return `${s} s`;
  if (s < 7200) return `${Math.floor(s / 60)} min`;
  if (s < 172_800) return `${Math.floor(s / 3600)} h`;
  return `${Math.floor(s / 86_400)} days`;
}

// now is the server's time, since the browser's clock may be off.
export const age = (time, now) => (time ? duration(now - Date.parse(time)) : '–');

export const namespaceOf = (topic) => topic.slice(0, topic.lastIndexOf('/'));
export const shortName = (topic) => topic.slice(topic.lastIndexOf('/') + 1);
