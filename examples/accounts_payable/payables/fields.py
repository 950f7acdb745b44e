"""What a valid invoice looks like, whether a form or the model sends it."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

SupplierCode = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,20}$", description="From list_suppliers.")]
Number = Annotated[str, Field(pattern=r"^[A-Z0-9./-]{1,35}$", description="The invoice's, in capitals.")]
Euros = Annotated[Decimal, Field(gt=0, lt=10**9, decimal_places=2)]
