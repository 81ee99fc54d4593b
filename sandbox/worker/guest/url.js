// URL. As the standard has it, a setter ignores a value that is not valid.
(guest) => {
  const percent = guest.need("percent");
  const { URLSearchParams, link, reload } = guest.need("url_params");
  const parser = guest.need("url_parser");
  const { isOpaque, isSpecial, setHost, setPort, withSlashes, withoutBreaks } = parser;

  const parse = (input, base) => {
    if (base === undefined) return parser.parse(`${input}`, null);
    const baseRecord = parser.parse(`${base}`, null);
    return baseRecord && parser.parse(`${input}`, baseRecord);
  };

  const parseOrThrow = (input, base) => {
    const url = parse(input, base);
    if (url) return url;
    const shown = (text) => guest.quoteText(`${text}`, 200);
    const error = new TypeError(`Invalid URL: ${shown(input)}${base === undefined ? "" : ` with base ${shown(base)}`}`);
    throw Object.assign(error, { code: "ERR_INVALID_URL" });
  };

  const canHavePort = (url) => url.host && url.scheme !== "file";
  const hasUserOrPort = (url) => url.username || url.password || url.port;

  const changePort = (url, text) => {
    const digits = /^\d+/.exec(text);
    if (digits) setPort(url, digits[0]);
  };

  const changeHost = (url, value, takesPort) => {
    if (isOpaque(url)) return;
    const [text] = withSlashes(url, withoutBreaks(`${value}`)).split(/[/?#]/);
    const [host, port] = url.scheme === "file" ? [text, null] : parser.splitPort(text);
    if ((port !== null && !takesPort) || (!host && (port !== null || hasUserOrPort(url)))) return;
    if (setHost(url, host) && port) changePort(url, port);
  };

  class URL {
    #url;
    #params;

    constructor(input, base = undefined) {
      this.#url = parseOrThrow(input, base);
    }
    static canParse(input, base = undefined) {
      return parse(input, base) !== null;
    }
    static parse(input, base = undefined) {
      return parse(input, base) && new URL(input, base);
    }

    get href() {
      const { scheme, username, password, host, query, fragment } = this.#url;
      const path = this.pathname;
      let text = `${scheme}:`;
      if (host !== null) {
        const user = password ? `${username}:${password}` : username;
        text += `//${user && `${user}@`}${this.host}`;
      } else if (path.startsWith("//")) text += "/."; // or the path would be read back as a host
      return `${text}${path}${query === null ? "" : `?${query}`}${fragment === null ? "" : `#${fragment}`}`;
    }
    set href(value) {
      this.#url = parseOrThrow(value);
      if (this.#params) reload(this.#params, this.#url.query ?? "");
    }

    get origin() {
      const { scheme } = this.#url;
      if (scheme === "blob" && /^https?:/i.test(this.pathname)) return URL.parse(this.pathname)?.origin ?? "null";
      return isSpecial(this.#url) && scheme !== "file" ? `${scheme}://${this.host}` : "null";
    }

    get protocol() {
      return `${this.#url.scheme}:`;
    }
    set protocol(value) {
      const url = this.#url;
      const scheme = /^[a-z][a-z\d+.-]*(?=:|$)/i.exec(withoutBreaks(`${value}`))?.[0].toLowerCase();
      if (!scheme || isSpecial({ scheme }) !== isSpecial(url)) return;
      if ((scheme === "file" && hasUserOrPort(url)) || (url.scheme === "file" && !url.host)) return;
      url.scheme = scheme;
      setPort(url, url.port);
    }

    get username() {
      return this.#url.username;
    }
    set username(value) {
      if (canHavePort(this.#url)) this.#url.username = percent.userinfo(`${value}`);
    }

    get password() {
      return this.#url.password;
    }
    set password(value) {
      if (canHavePort(this.#url)) this.#url.password = percent.userinfo(`${value}`);
    }

    get host() {
      return this.port ? `${this.hostname}:${this.port}` : this.hostname;
    }
    set host(value) {
      changeHost(this.#url, value, true);
    }

    get hostname() {
      return this.#url.host ?? "";
    }
    set hostname(value) {
      changeHost(this.#url, value, false);
    }

    get port() {
      return this.#url.port;
    }
    set port(value) {
      if (`${value}` === "") this.#url.port = "";
      else if (canHavePort(this.#url)) changePort(this.#url, withoutBreaks(`${value}`));
    }

    get pathname() {
      const { path } = this.#url;
      return isOpaque(this.#url) ? path : path.map((segment) => `/${segment}`).join("");
    }
    set pathname(value) {
      const url = this.#url;
      if (isOpaque(url)) return;
      const text = withSlashes(url, withoutBreaks(`${value}`));
      url.path = [];
      if (text || isSpecial(url) || url.host === null) parser.appendPath(url, text.replace(/^\//, ""));
    }

    get search() {
      return this.#url.query ? `?${this.#url.query}` : "";
    }
    set search(value) {
      const text = `${value}`;
      this.#url.query = text ? parser.encodeQuery(this.#url, withoutBreaks(text.replace(/^\?/, ""))) : null;
      if (this.#params) reload(this.#params, this.#url.query ?? "");
    }

    get searchParams() {
      return (this.#params ??= link(new URLSearchParams(this.search), (query) => (this.#url.query = query || null)));
    }

    get hash() {
      return this.#url.fragment ? `#${this.#url.fragment}` : "";
    }
    set hash(value) {
      const text = `${value}`;
      this.#url.fragment = text ? percent.fragment(withoutBreaks(text.replace(/^#/, ""))) : null;
    }

    toString() {
      return this.href;
    }
    toJSON() {
      return this.href;
    }
    get [Symbol.toStringTag]() {
      return "URL";
    }
  }

  return { URL };
};
