rule:
  meta:
    name: capture network traffic
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::Network Sniffing [T1040]
    binloupe/term: packet sniffing
    binloupe/severity: low
  features:
    - or:
      - api: pcap_open_live
      - api: pcap_activate
      - and:
        - or:
          - api: WSAIoctl
          - api: ioctlsocket
        - number: 0x98000001 = SIO_RCVALL
      - and:
        - os: linux
        - basic block:
          - and:
            - api: socket
            - number: 0x11 = AF_PACKET
            - number: 0x300 = ETH_P_ALL in network order
