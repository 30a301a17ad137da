rule:
  meta:
    name: ask whether it is being debugged
    namespace: anti-analysis
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Debugger Evasion [T1622]
    mbc:
      - Anti-Behavioral Analysis::Debugger Detection [B0001]
    binloupe/term: anti-debugging, debugger detection
    binloupe/severity: info
  features:
    - or:
      - and:
        - api: IsDebuggerPresent
        - not:
          - api: UnhandledExceptionFilter = the C runtime asks before it reports a crash
      - api: CheckRemoteDebuggerPresent
      - substring: "TracerPid"
