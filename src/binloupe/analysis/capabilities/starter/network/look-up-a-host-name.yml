rule:
  meta:
    name: look up a host name
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Communication::DNS Communication::Resolve [C0011.001]
    binloupe/term: DNS resolution
    binloupe/severity: info
  features:
    - or:
      - api: getaddrinfo
      - api: GetAddrInfoW
      - api: GetAddrInfoEx
      - api: gethostbyname
      - api: gethostbyname2
      - api: gethostbyname_r
      - api: DnsQuery_A
      - api: DnsQuery_W
      - api: res_query
      - api: System.Net.Dns::GetHostAddresses
      - api: System.Net.Dns::GetHostEntry
