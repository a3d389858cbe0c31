// A page that is opened from disk may not fetch JSON, so asv gets each file from a script beside it.
"use strict";

if (location.protocol === "file:") {
  $.ajaxTransport("+json", ({ url }) => ({
    send(_headers, done) {
      const script = document.createElement("script");
      script.src = `${url.split("?")[0]}.js`;
      script.onload = () => done(200, "OK", { text: script.data });
      script.onerror = () => done(404, "Not Found");
      document.head.append(script);
    },
    abort() {},
  }));
}
