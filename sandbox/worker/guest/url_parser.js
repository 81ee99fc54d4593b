// Turns text into the URL standard's record. Its path is a list of segments, or a string if it is opaque.
(guest) => {
  const percent = guest.need("percent");
  const parseHost = guest.need("url_host");
  const DEFAULT_PORTS = { __proto__: null, ftp: "21", file: "", http: "80", https: "443", ws: "80", wss: "443" };
  const DRIVE = /^[a-z][:|]$/i;
  const STARTS_WITH_DRIVE = /^[a-z][:|](\/|$)/i;

  const isSpecial = (url) => url.scheme in DEFAULT_PORTS;
  const isOpaque = (url) => typeof url.path === "string";
  const withSlashes = (url, text) => (isSpecial(url) ? text.replaceAll("\\", "/") : text);
  const withoutBreaks = (text) => text.replace(/[\t\n\r]/g, "");
  const encodeQuery = (url, text) => (isSpecial(url) ? percent.specialQuery : percent.query)(text);

  const splitAt = (text, mark) => {
    const index = text.indexOf(mark);
    return index < 0 ? [text, null] : [text.slice(0, index), text.slice(index + 1)];
  };

  const splitPort = (text) => {
    const index = text.indexOf(":", text[0] === "[" ? text.indexOf("]") : 0);
    return index < 0 ? [text, null] : [text.slice(0, index), text.slice(index + 1)];
  };

  // These three say whether the text was valid.
  const setHost = (url, text) => {
    const isFile = url.scheme === "file";
    const host = isFile && !text ? "" : parseHost(text, isSpecial(url));
    if (host !== null) url.host = isFile && host === "localhost" ? "" : host;
    return host !== null;
  };

  const setPort = (url, text) => {
    if (!/^\d*$/.test(text) || +text > 65535) return false;
    url.port = !text || `${+text}` === DEFAULT_PORTS[url.scheme] ? "" : `${+text}`;
    return true;
  };

  const setAuthority = (url, text) => {
    const at = text.lastIndexOf("@");
    const [username, password] = splitAt(text.slice(0, Math.max(at, 0)), ":");
    url.username = percent.userinfo(username);
    url.password = percent.userinfo(password ?? "");
    const [host, port] = splitPort(text.slice(at + 1));
    return (host !== "" || text === "") && setHost(url, host) && setPort(url, port ?? "");
  };

  const shorten = ({ scheme, path }) => {
    if (!(scheme === "file" && path.length === 1 && DRIVE.test(path[0]))) path.pop();
  };

  const appendPath = (url, text) => {
    const segments = percent.path(text).split("/");
    segments.forEach((segment, index) => {
      const dots = segment.replace(/%2e/gi, ".");
      if (dots === "..") shorten(url);
      if (dots !== "." && dots !== "..") {
        const isDrive = url.scheme === "file" && !url.path.length && DRIVE.test(segment);
        url.path.push(isDrive ? `${segment[0]}:` : segment);
      } else if (index === segments.length - 1) url.path.push("");
    });
  };

  // What follows the two slashes.
  const parseFromAuthority = (url, text) => {
    const isFile = url.scheme === "file";
    let [authority, path] = splitAt(isSpecial(url) && !isFile ? text.replace(/^\/+/, "") : text, "/");
    if (isFile && DRIVE.test(authority)) [authority, path] = ["", text];
    if (path !== null || isSpecial(url)) appendPath(url, path ?? "");
    return isFile ? setHost(url, authority) : setAuthority(url, authority);
  };

  const resolve = (url, text, base) => {
    const { username, password, host, port } = base;
    Object.assign(url, { username, password, host, port });
    const isFile = url.scheme === "file";
    const path = text.replace(/^\//, "");
    const keepsBase = !(isFile && STARTS_WITH_DRIVE.test(path));
    if (!text) {
      url.path = base.path;
      url.query ??= base.query;
      return;
    }
    if (keepsBase && text[0] !== "/") {
      url.path = base.path;
      shorten(url);
    } else if (keepsBase && isFile && DRIVE.test(base.path[0])) url.path = [base.path[0]];
    appendPath(url, path);
  };

  // Gives null if the text is not valid. The base is used up.
  const parse = (input, base) => {
    let end = input.length;
    while (input[end - 1] <= " ") end--;
    const [beforeFragment, fragment] = splitAt(withoutBreaks(input.slice(0, end).replace(/^[\0- ]+/, "")), "#");
    const [beforeQuery, query] = splitAt(beforeFragment, "?");
    const scheme = /^[a-z][a-z\d+.-]*(?=:)/i.exec(beforeQuery)?.[0].toLowerCase();
    if (!scheme && (!base || (isOpaque(base) && (beforeFragment || fragment === null)))) return null;

    const url = { scheme: scheme ?? base.scheme, username: "", password: "", host: null, port: "", path: [] };
    url.query = query && encodeQuery(url, query);
    url.fragment = fragment && percent.fragment(fragment);
    const text = withSlashes(url, scheme ? beforeQuery.slice(scheme.length + 1) : beforeQuery);

    if (text.startsWith("//")) return parseFromAuthority(url, text.slice(2)) ? url : null;
    if (!scheme || (isSpecial(url) && base?.scheme === scheme)) resolve(url, text, base);
    else if (isSpecial(url) && scheme !== "file") return parseFromAuthority(url, text) ? url : null;
    else if (scheme === "file" || text[0] === "/") {
      if (scheme === "file") url.host = "";
      appendPath(url, text.replace(/^\//, ""));
    } else url.path = percent.opaque(text);
    return url;
  };

  return {
    appendPath,
    encodeQuery,
    isOpaque,
    isSpecial,
    parse,
    setHost,
    setPort,
    splitPort,
    withSlashes,
    withoutBreaks,
  };
};
