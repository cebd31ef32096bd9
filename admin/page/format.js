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

// seconds shows the time that a handler takes.
export function seconds(s) {
  if (s < 0.001) return `${Number((s * 1e6).toPrecision(3))} µs`;
  if (s < 1) return `${Number((s * 1e3).toPrecision(3))} ms`;
  return s < 120 ? `${Number(s.toPrecision(3))} s` : duration(s * 1000);
}

// now is the server's time, since the browser's clock may be off.
export const age = (time, now) => (time ? duration(now - Date.parse(time)) : '–');

export const utc = (time) => `${new Date(time).toISOString().slice(0, 19).replace('T', ' ')} UTC`;

// idText is an ID as the command prints and takes it. Alone, a sequence is in partition 0.
export const idText = ({ partition, seq }, partitioned = false) => (partitioned || partition > 0 ? `${partition}:${seq}` : `${seq}`);

export function parseID(text) {
  const [, partition = 0, seq] = /^(?:(\d{1,3}):)?(\d{1,15})$/.exec(text.trim()) ?? [];
  return seq && { partition: Number(partition), seq: Number(seq) };
}

// parsePosition reads an ID as {partition, seq}, or a time as {time}. A time with no zone is UTC, as all on the page are.
export function parsePosition(text, partitions) {
  const id = parseID(text);
  if (id?.partition >= partitions) throw new Error(`There is no partition ${id.partition}. The last is ${partitions - 1}.`);
  if (id) return id;
  const [, day, minute = '00:00', second = ':00', zone = 'Z'] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?)? ?(?:UTC|(Z|[+-]\d\d:\d\d))?$/i.exec(text.trim()) ?? [];
  const time = `${day}T${minute}${second}${zone.toUpperCase()}`;
  if (Number.isNaN(Date.parse(time))) throw new Error('Give a sequence such as 17, partition:sequence such as 2:17, or a time such as 2026-01-31 14:05.');
  return { time };
}

export const namespaceOf = (topic) => topic.slice(0, topic.lastIndexOf('/'));
export const shortName = (topic) => topic.slice(topic.lastIndexOf('/') + 1);
