// The address is #, #dead-letters, #tenant/namespace/topic or that with /subscription. A search follows as a query.

export const ALL_LETTERS = 'dead-letters';

export function address() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/s);
  const parts = path.split('/');
  return {
    path,
    topic: path === ALL_LETTERS ? '' : parts.slice(0, 3).join('/'),
    subscription: parts[3],
    params: Object.fromEntries(new URLSearchParams(query)),
  };
}

export const withoutEmpty = (params) => Object.fromEntries(Object.entries(params).filter(([, value]) => value));

export function href(path, params = {}) {
  const query = new URLSearchParams(withoutEmpty(params)).toString();
  return query ? `#${path}?${query}` : `#${path}`;
}

export const subscriptionHref = (topic, subscription) => href(`${topic}/${subscription}`);

export const subscriptionLettersHref = (topic, subscription) => href(`${topic}/${subscription}`, { show: 'letters' });

// lettersHref takes a list of dead letters, or a problem that names one. Such a list has no topic if that has been deleted.
export const lettersHref = ({ topic, subscription, keptOn }) => href(ALL_LETTERS, { topic, subscription, keptOn, topicDeleted: !topic });

// search replaces the query of the address. It reports false if that changes nothing.
export function search(params) {
  const before = location.hash;
  location.hash = href(address().path, params);
  return location.hash !== before;
}
