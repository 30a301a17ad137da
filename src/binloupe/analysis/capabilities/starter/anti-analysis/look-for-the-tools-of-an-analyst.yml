rule:
  meta:
    name: look for the tools of an analyst
    namespace: anti-analysis
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::Software Discovery::Security Software Discovery [T1518.001]
    mbc:
      - Discovery::Analysis Tool Discovery::Process detection [B0013.001]
    binloupe/term: analysis tool detection
    binloupe/severity: medium
  features:
    - 3 or more:
      - string: /^ollydbg(\.exe)?$/i
      - string: /^x(32|64)dbg(\.exe)?$/i
      - string: /^ida(q|64|q64)(\.exe)?$/i
      - string: /^windbg(\.exe)?$/i
      - string: /^wireshark(\.exe)?$/i
      - string: /^procmon(64)?(\.exe)?$/i
      - string: /^processhacker(\.exe)?$/i
      - string: /^fiddler(\.exe)?$/i
