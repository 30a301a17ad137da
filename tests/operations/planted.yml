rule:
  meta:
    name: "ev\"il\e[2J\nWarning: FORGED\u202e"
    namespace: "\e[2J"
    scopes: {static: function, dynamic: unsupported}
    att&ck: ["\e[2J\nWarning: FORGED"]
  features:
    - substring: FORGED
