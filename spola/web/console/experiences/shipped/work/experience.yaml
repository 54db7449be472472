name: Work
description: Plain words and plain figures.
view: ledger

items:
  - {task: build, name: Build fix, icon: "✓"}
  - {task: review, name: Review, icon: "◐"}
  - {task: change, name: Change, icon: "±"}
  - {task: research, name: Research, icon: "○"}
