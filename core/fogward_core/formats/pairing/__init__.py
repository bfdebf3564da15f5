"""Joins one-way records and packets into two-way flows, a whole batch at a time.

| Word | Meaning | Module |
|---|---|---|
| record | What one end sent: a packet, a sample or an exporter's record | `records` |
| key | A hash of the exporter and the two ends, the same for both directions | `conversations` |
| side | Which of the two ends sent a record, 0 or 1. It does not say who began. | `conversations` |
| conversation | The records of one key, until a long pause or a new opening | `pieces` |
| marks | Bits that say what a side has sent so far, such as its TCP flags | `marks` |
| piece | Consecutive records of one conversation and one report, added up at once | `pieces` |
| state | A conversation's totals at the moment of one report | `merge`, `table` |
| report | The flow that a state becomes, once its initiator is known | `reports` |

`live` and `recorded` are the two ways in. Each adds records to a `ConversationTable`, which has
`Merge` sort them in with the conversations that it knows, and each decides when a state is due.
"""
