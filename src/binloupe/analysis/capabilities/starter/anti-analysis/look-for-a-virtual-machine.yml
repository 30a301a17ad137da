rule:
  meta:
    name: look for a virtual machine
    namespace: anti-analysis
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Virtualization/Sandbox Evasion::System Checks [T1497.001]
    mbc:
      - Anti-Behavioral Analysis::Virtual Machine Detection [B0009]
    binloupe/term: anti-VM, sandbox evasion
    binloupe/severity: low
  features:
    - 2 or more:
      - string: /VMwareVMware|vmtoolsd/i
      - string: /VBox(VBox|Service|Guest|Tray)/i
      - string: /KVMKVMKVM|qemu-ga/i
      - string: /XenVMMXenVMM/i
      - string: /prl hyperv|prl_tools/i
