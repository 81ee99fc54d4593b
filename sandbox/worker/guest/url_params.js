// URLSearchParams, and the two functions by which a URL keeps one in step with its query.
(guest) => {
  const percent = guest.need("percent");
  const text = (value) => `${value}`.toWellFormed();
  const decode = (part) => percent.decode(part.replaceAll("+", " "));
  const encodePair = ([name, value]) => `${percent.form(name)}=${percent.form(value)}`;

  const parsePair = (pair) => {
    const at = pair.indexOf("=");
    return at < 0 ? [decode(pair), ""] : [decode(pair.slice(0, at)), decode(pair.slice(at + 1))];
  };
  const parse = (query) => query.split("&").filter(Boolean).map(parsePair);

  const toPair = (item) => {
    const pair = typeof item === "object" && item?.[Symbol.iterator] ? [...item] : [];
    if (pair.length !== 2) throw new TypeError("Each item given to URLSearchParams must be a [name, value] pair");
    return pair.map(text);
  };

  const matcher = (name, value) => {
    const [wantedName, wantedValue] = [text(name), value === undefined ? null : text(value)];
    return (pair) => pair[0] === wantedName && (wantedValue === null || pair[1] === wantedValue);
  };

  let link, reload;

  class URLSearchParams {
    #pairs;
    #query = null; // the pairs as text, once known, so that appending to a URL's many pairs does not encode them all
    #onChange;

    static {
      link = (params, onChange) => {
        params.#onChange = onChange;
        return params;
      };
      reload = (params, query) => {
        params.#pairs = parse(query);
        params.#query = null;
      };
    }

    constructor(init = "") {
      if (typeof init !== "object") this.#pairs = parse(text(init).replace(/^\?/, ""));
      else this.#pairs = Array.from(init?.[Symbol.iterator] ? init : Object.entries(init ?? {}), toPair);
    }

    #change(pairs, query = null) {
      this.#pairs = pairs;
      this.#query = query;
      this.#onChange?.(this.toString());
    }

    get size() {
      return this.#pairs.length;
    }
    append(name, value) {
      const pair = [text(name), text(value)];
      this.#pairs.push(pair);
      this.#change(this.#pairs, this.#query ? `${this.#query}&${encodePair(pair)}` : null);
    }
    delete(name, value = undefined) {
      const matches = matcher(name, value);
      this.#change(this.#pairs.filter((pair) => !matches(pair)));
    }
    get(name) {
      return this.#pairs.find(matcher(name))?.[1] ?? null;
    }
    getAll(name) {
      return this.#pairs.filter(matcher(name)).map((pair) => pair[1]);
    }
    has(name, value = undefined) {
      return this.#pairs.some(matcher(name, value));
    }
    set(name, value) {
      const matches = matcher(name);
      const first = this.#pairs.find(matches);
      if (!first) return this.append(name, value);
      first[1] = text(value);
      this.#change(this.#pairs.filter((pair) => pair === first || !matches(pair)));
    }
    sort() {
      this.#change(this.#pairs.sort(([a], [b]) => (a < b ? -1 : +(a > b))));
    }

    forEach(callback, self = undefined) {
      for (const [name, value] of this) callback.call(self, value, name, this);
    }
    *entries() {
      for (let i = 0; i < this.#pairs.length; i++) yield [...this.#pairs[i]];
    }
    *keys() {
      for (const [name] of this) yield name;
    }
    *values() {
      for (const [, value] of this) yield value;
    }
    [Symbol.iterator]() {
      return this.entries();
    }

    toString() {
      return (this.#query ??= this.#pairs.map(encodePair).join("&"));
    }
    // Not in the standard, by which the pairs would silently become {} in a call's arguments.
    toJSON() {
      return this.toString();
    }
    get [Symbol.toStringTag]() {
      return "URLSearchParams";
    }
  }

  return { URLSearchParams, link, reload };
};
