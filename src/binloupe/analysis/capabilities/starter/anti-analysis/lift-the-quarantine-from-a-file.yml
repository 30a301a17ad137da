rule:
  meta:
    name: lift the quarantine from a file
    namespace: anti-analysis
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Subvert Trust Controls::Gatekeeper Bypass [T1553.001]
    binloupe/term: Gatekeeper bypass
    binloupe/severity: low
  features:
    - and:
      - or:
        - api: removexattr
        - api: fremovexattr
      - string: "com.apple.quarantine"
