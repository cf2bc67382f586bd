# One of a P300's two chips, as a worker sees it.
arch: {0: blackhole}
chips: {}
chips_with_mmio: [{0: 0}]
ethernet_connections: []
harvesting:
  0: {noc_translation: true, harvest_mask: 8320, dram_harvesting_mask: 0, eth_harvesting_mask: 288, pcie_harvesting_mask: 2}
boards:
  - [{board_id: 0x45100000004}, {board_type: p300}, {chips: [0]}]
