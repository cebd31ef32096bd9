// Which dead letters are ticked: some that were seen, and perhaps all that a search has counted, less some.

export const keyOf = ({ topic, partition, seq }) => `${topic} ${partition}:${seq}`;

const idOf = ({ topic, partition, seq }) => ({ keptOn: topic, partition, seq });

export class Selection {
  #ticked = new Map();
  #matching; // {filter, survey}, as they were when all was selected
  #unticked = new Map(); // of those that match

  get hasAllMatching() {
    return Boolean(this.#matching);
  }

  get size() {
    return this.#ticked.size + (this.#matching?.survey.count ?? 0) - this.#unticked.size;
  }

  // redrivable counts those that have a subscription to go back to.
  get redrivable() {
    const among = (letters) => [...letters.values()].filter((letter) => letter.redrivable).length;
    return among(this.#ticked) + (this.#matching?.survey.redrivable ?? 0) - among(this.#unticked);
  }

  // A letter that came after the count is not among all that match.
  #wasCounted({ topic, partition, seq }) {
    return this.#matching?.survey.through.some((last) => last.keptOn === topic && last.partition === partition && last.seq >= seq);
  }

  has(letter) {
    return this.#wasCounted(letter) ? !this.#unticked.has(keyOf(letter)) : this.#ticked.has(keyOf(letter));
  }

  set(letter, isTicked) {
    const [exceptions, isException] = this.#wasCounted(letter) ? [this.#unticked, !isTicked] : [this.#ticked, isTicked];
    if (isException) exceptions.set(keyOf(letter), { id: idOf(letter), redrivable: letter.redrivable });
    else exceptions.delete(keyOf(letter));
  }

  selectMatching(filter, survey) {
    this.clear();
    this.#matching = { filter, survey };
  }

  clear() {
    this.#ticked.clear();
    this.#unticked.clear();
    this.#matching = undefined;
  }

  // bodies returns those of the requests that together touch exactly what is ticked.
  bodies() {
    const ids = (letters) => [...letters.values()].map(({ id }) => id);
    return [
      this.#matching && { matching: this.#matching.filter, through: this.#matching.survey.through, except: ids(this.#unticked) },
      this.#ticked.size > 0 && { letters: ids(this.#ticked) },
    ].filter(Boolean);
  }

  static of(letter) {
    const selection = new Selection();
    selection.set(letter, true);
    return selection;
  }
}
