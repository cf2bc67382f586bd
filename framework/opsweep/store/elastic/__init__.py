"""The store on Elasticsearch, in indexes that tt-metal's dashboards and tools can share."""
