rule:
  meta:
    name: patch the scanning or tracing of Windows
    namespace: anti-analysis
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Impair Defenses::Disable or Modify Tools [T1562.001]
    mbc:
      - Defense Evasion::Disable or Evade Security Tools [F0004]
    binloupe/term: AMSI bypass, ETW patching
    binloupe/severity: high
  features:
    - and:
      - or:
        - string: "AmsiScanBuffer"
        - string: "EtwEventWrite"
      - api: GetProcAddress
      - or:
        - api: VirtualProtect
        - api: NtProtectVirtualMemory
        - api: WriteProcessMemory
