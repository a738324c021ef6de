from undermark.cli import main

raise SystemExit(main())
